from tests.records.conftest import closed_port, empty_store, free_port, home  # noqa: F401
