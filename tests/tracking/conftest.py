from tests.records.conftest import browser, closed_port, empty_store, free_port, home, tab  # noqa: F401
