"""Mirrors sweep folders to MLflow, and runs MLflow's server."""
