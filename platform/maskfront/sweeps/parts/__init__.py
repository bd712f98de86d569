"""Finds or fits the learned parts that a sweep's recipes need."""
