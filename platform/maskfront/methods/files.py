"""Lets a method be named by its file, as `path/rule.py:Class`. It is recorded as `rule:Class`."""

import importlib.util
import re
import sys
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from maskfront.config.settings import resolve_path


def module_form(name: str) -> str:
    """Put a named file's folder on the import path, and return `module:Class`. Any other name is kept."""
    match = re.fullmatch(r"(.+\.py):([\w.]+)", name)
    if not match:
        return name
    path = Path(resolve_path(match[1])).absolute()
    if not path.is_file():
        raise ValueError(f"there is no file {match[1]}, beside the spec or in the working folder.")
    if not path.stem.isidentifier():
        raise ValueError(f"Python cannot import {path.name}. Name it with letters, digits and underscores.")
    if str(path.parent) not in sys.path:
        sys.path.append(str(path.parent))
    importlib.invalidate_caches()
    found = importlib.util.find_spec(path.stem)
    if not (found and found.origin and Path(found.origin).resolve() == path.resolve()):
        raise ValueError(f"another module is already called {path.stem}. Rename {match[1]}.")
    return f"{path.stem}:{match[2]}"


def in_module_form(data: Any) -> Any:
    """A space with `module_form` applied to all its keys and values."""
    if isinstance(data, Mapping):
        return {in_module_form(key): in_module_form(value) for key, value in data.items()}
    if isinstance(data, list):
        return [in_module_form(value) for value in data]
    return module_form(data) if isinstance(data, str) else data
