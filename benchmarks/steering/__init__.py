"""Steering on ModernBERT-base: the cost of the fit, how far it steers, and how the methods compare."""
