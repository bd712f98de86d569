from tests.backbones.hubs import hub  # noqa: F401
from tests.records.conftest import closed_port, empty_store, free_port, home  # noqa: F401
