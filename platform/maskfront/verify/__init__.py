"""Checks that a stored recipe still holds, on other weights or on another server."""
