"""Finds the answer in an output: the reply, and in it a number or an expression."""
