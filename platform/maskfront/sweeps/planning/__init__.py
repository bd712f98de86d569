"""Settles all that can be known of a sweep before Ray starts: its items, space, aim, folder and forecast."""
