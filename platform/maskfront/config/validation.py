"""Adds a key path to validation errors, so that a nested check can raise a plain `ValueError`."""

from collections.abc import Iterator
from contextlib import contextmanager

import pydantic

from maskfront.config.settings import SettingError, explain


@contextmanager
def blaming(*keys: str | int) -> Iterator[None]:
    """Re-raise validation errors as `SettingError`s, with `keys` prefixed to their path."""
    try:
        yield
    except pydantic.ValidationError as error:
        message, path = explain(error)
        raise SettingError(message, *keys, *path) from None
    except ValueError as error:
        raise SettingError(str(error), *keys, *getattr(error, "path", ())) from None
