"""The sweep folder, which is the record; its mirror in MLflow; and the report."""
