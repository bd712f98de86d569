"""Tasks: items, a prompt for each, and a scorer."""
