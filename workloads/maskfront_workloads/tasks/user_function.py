"""Loads and calls a scoring function that the user wrote."""

import contextlib
import hashlib
import importlib
import inspect
import numbers
import operator
import sys
import traceback
from pathlib import Path
from types import ModuleType
from typing import Any

from maskfront.errors import UserError, suggest
from maskfront.tasks import Item


class UserFunction:
    """`module:attr` or `file.py:attr`, called as `attr(output, answer)`, with `prompt=` if it takes that."""

    def __init__(self, target: str) -> None:
        self._target = target
        location, _, name = target.rpartition(":")
        self._module = _import(location)
        try:
            self._function = operator.attrgetter(name)(self._module)
        except AttributeError:
            known = [key for key, value in vars(self._module).items() if callable(value)]
            raise UserError(f"{location} has no function '{name}'. {suggest(name, known)}") from None
        try:
            signature = inspect.signature(self._function)
            self._takes_prompt = "prompt" in signature.parameters
            signature.bind("", "", **({"prompt": ""} if self._takes_prompt else {}))
        except (TypeError, ValueError):
            raise UserError(
                f"{target} should be a function of (output, answer) or of (output, answer, prompt)."
            ) from None

    def source(self) -> bytes:
        """The file that was named, and the one that defines the function if that is another."""
        modules = (self._module, inspect.getmodule(self._function))
        files = dict.fromkeys(getattr(module, "__file__", None) for module in modules)
        return b"".join(Path(file).read_bytes() for file in files if file and Path(file).is_file())

    def __call__(self, item: Item, output: str) -> float:
        blame = ": ".join(filter(None, [item.place, self._target]))
        extra = {"prompt": item.prompt} if self._takes_prompt else {}
        try:
            with contextlib.redirect_stdout(sys.stderr):  # Standard output carries the results.
                mark = self._function(output, item.reference, **extra)
        except (Exception, SystemExit) as error:
            raise UserError(
                f"{blame} failed on the output {output!r:.80} with {_describe(error, self._module)}. "
                "Make it return 0 for an output that it cannot read."
            ) from error
        if getattr(mark, "shape", None) == ():  # A NumPy or torch scalar.
            mark = mark.item()
        if not (isinstance(mark, numbers.Real) and 0 <= float(mark) <= 1):
            raise UserError(f"{blame} returned {mark!r:.80}. Return True, False or a number from 0 to 1.")
        return float(mark)


def _import(location: str) -> ModuleType:
    is_file = location.endswith(".py")
    if is_file and not Path(location).is_file():
        raise UserError(f"there is no file {location}. Give its path from the spec's folder.")
    module = _blank_module(Path(location)) if is_file else None
    try:
        with contextlib.redirect_stdout(sys.stderr):
            if module is None:
                return importlib.import_module(location)
            # Compiled here, because Python's bytecode cache misses an edit made within the same second.
            exec(compile(Path(location).read_bytes(), location, "exec"), vars(module))
            return module
    except (Exception, SystemExit) as error:
        mend = "Mend it." if is_file else "Install it, put it on PYTHONPATH, or name it as file.py:function."
        raise UserError(f"cannot import {location}: {_describe(error, module)}. {mend}") from error


def _blank_module(path: Path) -> ModuleType:
    """Registered under a name that hides no other module, and able to import the files beside it."""
    module = ModuleType(f"maskfront_scorer_{hashlib.sha256(bytes(path)).hexdigest()[:12]}")
    module.__file__ = str(path)
    sys.modules[module.__name__] = module
    if str(path.parent) not in sys.path:
        sys.path.append(str(path.parent))
    return module


def _describe(error: BaseException, module: Any) -> str:
    file = getattr(module, "__file__", None)
    lines = [frame.lineno for frame in traceback.extract_tb(error.__traceback__) if frame.filename == file]
    where = f" on line {lines[-1]}" if lines else ""
    return f"{type(error).__name__}{where} ({' '.join(str(error).split())[:200]})"
