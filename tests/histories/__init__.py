"""Random histories of one sweep folder. After each, the record must be true or the folder refused by name."""
