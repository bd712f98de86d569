"""What maskfront searches and what it judges on. Everything here registers through entry points."""
