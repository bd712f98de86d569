"""A sweep against the stock recipe of Ray Tune and Optuna. `__main__` has the commands and the method."""
