"""Turns a finished search into a verdict: chooses the finalists, times them and tests them."""
