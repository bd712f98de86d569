"""Errors of remote calls, as the caller would have seen them in its own process."""

from typing import Any

from ray.exceptions import RayTaskError

from maskfront.engine.request import DecodeError
from maskfront.errors import UserError


async def reply(reference: Any) -> Any:
    """Await a Ray call. Our own errors lose the remote traceback that Ray writes into their message."""
    try:
        return await reference
    except RayTaskError as error:
        if isinstance(error.cause, UserError | DecodeError):
            raise error.cause from None
        raise
