"""Rules: which positions to commit or revoke at each step."""
