"""Racing and the samplers, replayed from a table of results on `tiny`."""
