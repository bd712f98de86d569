"""Lets a deep check raise a plain `ValueError`, and still have the user told which key is at fault."""

from collections.abc import Iterator
from contextlib import contextmanager

import pydantic

from maskfront.config.settings import SettingError, explain


@contextmanager
def blaming(*keys: str | int) -> Iterator[None]:
    """Errors raised inside are about something below `keys`."""
    try:
        yield
    except pydantic.ValidationError as error:
        message, path = explain(error)
        raise SettingError(message, *keys, *path) from None
    except ValueError as error:
        raise SettingError(str(error), *keys, *getattr(error, "path", ())) from None
