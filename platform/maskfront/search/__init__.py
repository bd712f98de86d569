"""Proposes recipes: the search space, Optuna's study and samplers, and the Ray Tune experiment."""
