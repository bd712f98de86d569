"""The interface for methods that learn something about a backbone before they can run."""

from maskfront.backbones.info import BackboneInfo
from maskfront.engine.request import Decoded, Request
from maskfront.fitting.fitter import Fitter, Texts, Workbench
from maskfront.storage.atomic import written

__all__ = ["BackboneInfo", "Decoded", "Fitter", "Request", "Texts", "Workbench", "written"]
