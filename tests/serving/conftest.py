from tests.backbones.hubs import hub  # noqa: F401
from tests.records.conftest import browser, closed_port, empty_store, free_port, home, phone, tab  # noqa: F401
