"""Reads and validates what users configure: YAML, typed settings and the spec of a sweep."""
