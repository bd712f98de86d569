"""The interface for methods that learn something about a backbone before they can run."""

from maskfront.engine.request import Decoded, Request
from maskfront.fitting.fitter import Fitter, Workbench

__all__ = ["Decoded", "Fitter", "Request", "Workbench"]
