"""Loads and calls a scoring function that the user wrote."""

import contextlib
import inspect
import numbers
import operator
import sys
import traceback
from pathlib import Path
from types import ModuleType
from typing import Annotated

import pydantic

from maskfront import user_code
from maskfront.errors import UserError, suggest
from maskfront.tasks import Item, NearbyPath


def _locate(target: str) -> str:
    location, _, name = target.rpartition(":")
    if not (location and name):
        raise ValueError("write it as file.py:function or module:function.")
    if location.endswith(".py"):
        location = pydantic.TypeAdapter(NearbyPath).validate_python(location)
    return f"{location}:{name}"


FunctionName = Annotated[str, pydantic.Field(min_length=1), pydantic.AfterValidator(_locate)]
"""`module:attr` or `file.py:attr`."""


class UserFunction:
    """Calls `module:attr` or `file.py:attr` as `attr(output, answer)`, with `prompt=` if it takes that."""

    def __init__(self, target: str) -> None:
        self._target = target
        location, _, name = target.rpartition(":")
        self._module = _import(location)
        self._file = getattr(self._module, "__file__", None)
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
        """The named file, the one that defines the function if that is another, and their imports."""
        modules = filter(None, (self._module, inspect.getmodule(self._function)))
        return user_code.module_source(self._target, [*dict.fromkeys(module.__name__ for module in modules)])

    def __call__(self, item: Item, output: str) -> float:
        where = ": ".join(filter(None, [item.place, self._target]))
        extra = {"prompt": item.prompt} if self._takes_prompt else {}
        try:
            with contextlib.redirect_stdout(sys.stderr):  # Standard output carries the results.
                score = self._function(output, item.reference, **extra)
        except (Exception, SystemExit) as error:
            raise UserError(
                f"{where} failed on the output {output!r:.80} with {_describe(error, self._file)}. "
                "Make it return 0 for an output that it cannot read."
            ) from error
        if getattr(score, "shape", None) == ():  # A NumPy or torch scalar.
            score = score.item()
        if not (isinstance(score, numbers.Real) and 0 <= float(score) <= 1):
            raise UserError(f"{where} returned {score!r:.80}. Return True, False or a number from 0 to 1.")
        return float(score)


def _import(location: str) -> ModuleType:
    is_file = location.endswith(".py")
    if is_file and not Path(location).is_file():
        raise UserError(f"there is no file {location}. Give its path from the spec's folder.")
    try:
        with contextlib.redirect_stdout(sys.stderr):
            return user_code.import_file(location) if is_file else user_code.import_module(location)
    except UserError:
        raise
    except (Exception, SystemExit) as error:
        mend = "Fix it." if is_file else "Install it, put it on PYTHONPATH, or name it as file.py:function."
        raise UserError(f"cannot import {location}: {_describe(error, location)}. {mend}") from error


def _describe(error: BaseException, file: str | None) -> str:
    lines = [frame.lineno for frame in traceback.extract_tb(error.__traceback__) if frame.filename == file]
    where = f" on line {lines[-1]}" if lines else ""
    return f"{type(error).__name__}{where} ({' '.join(str(error).split())[:200]})"
