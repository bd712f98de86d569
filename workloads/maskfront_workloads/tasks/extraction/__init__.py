"""Finds the answer in an output: the reply, and in it a number, an expression or an option."""
