"""Finds a checkpoint, and moves its weights onto devices."""
