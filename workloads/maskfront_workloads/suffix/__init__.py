"""Ways to leave the masks after the current block out of a pass."""
