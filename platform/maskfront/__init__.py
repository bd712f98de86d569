"""maskfront."""
