"""A sweep from its spec to its confirmed front: plan, prepare, search, time and confirm."""
