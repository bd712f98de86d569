"""The interface for methods that learn something about a backbone before they can run."""

from maskfront.atomic import written
from maskfront.backbones.info import BackboneInfo
from maskfront.engine.request import Decoded, Request
from maskfront.fitting.fitter import Fitter, Texts, Workbench

__all__ = ["BackboneInfo", "Decoded", "Fitter", "Request", "Texts", "Workbench", "written"]
