"""Hashes a user's rules and scorers with what they import, and makes that very code run."""

from maskfront.user_code.imports import comes_with_maskfront
from maskfront.user_code.sources import (
    class_source,
    import_file,
    import_module,
    module_source,
    without_imports,
)

__all__ = [
    "class_source",
    "comes_with_maskfront",
    "import_file",
    "import_module",
    "module_source",
    "without_imports",
]
