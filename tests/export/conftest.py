from tests.backbones.hubs import hub  # noqa: F401
from tests.records.conftest import empty_store, home  # noqa: F401
