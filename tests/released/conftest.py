from tests.records.conftest import empty_store, home  # noqa: F401
