"""Every method with the same tuning budget, on held-out items. See docs/methods/comparison.md."""
