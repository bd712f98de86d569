"""Serves a sweep's or a published front through OpenAI's API with Ray Serve."""
