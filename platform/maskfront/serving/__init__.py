"""Publishes a front to MLflow's model registry, and serves it through OpenAI's API with Ray Serve."""
