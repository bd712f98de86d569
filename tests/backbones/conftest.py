from tests.backbones.hubs import hub  # noqa: F401
