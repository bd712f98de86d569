"""Studies: a sweep for each combination of models, tasks and seeds, under one parent folder.

Optuna calls the trials of one search a study too. That one belongs to a single sweep; see `search/study.py`.
"""
