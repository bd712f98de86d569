"""The actors that hold a model, and the group that starts, replaces and stops them."""
