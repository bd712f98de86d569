"""Publishes a front to MLflow's model registry, and resolves published names to recipes."""
