"""Guidance: logits changed by contrast with a second pass."""
