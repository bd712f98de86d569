"""Faster ways to run a network on some hardware. Each is tested against the plain one."""
