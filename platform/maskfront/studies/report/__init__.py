"""A study's page, and the tables and figures that `report --export` writes of a study or a sweep."""
