"""The OpenAI-compatible HTTP API: routes, request bodies, admission and replies."""
