"""Turns a recipe into metrics: decodes items, scores them, prices the work and compares trials."""
