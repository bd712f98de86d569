"""Errors of remote calls, as the caller would have seen them in its own process."""

from typing import Any

import ray
from ray import exceptions
from ray.exceptions import RayTaskError

from maskfront.engine.request import DecodeError
from maskfront.errors import UserError
from maskfront.runtime.signals import terminated

DEATHS = (
    exceptions.RayActorError,
    exceptions.ActorUnschedulableError,
    exceptions.NodeDiedError,
    exceptions.ObjectLostError,
    exceptions.OutOfMemoryError,
    exceptions.WorkerCrashedError,
)
"""How Ray says that an actor, or its answer, is gone."""


async def reply(reference: Any) -> Any:
    """Await a Ray call. Our own errors lose the remote traceback that Ray writes into their message."""
    try:
        return await reference
    except RayTaskError as error:
        if isinstance(error.cause, UserError | DecodeError):
            raise error.cause from None
        raise


def kill(actor: Any) -> None:
    if not terminated.is_set():
        ray.kill(actor)


def in_brief(error: BaseException) -> str:
    """One line, for an error that Ray may have spread over a page."""
    if isinstance(error, RayTaskError):
        error = error.cause
    if isinstance(error, exceptions.OutOfMemoryError):
        return "its node ran out of memory"
    if isinstance(error, DEATHS):
        return "its process died"
    text = " ".join(str(error).split())[:400]
    return text if isinstance(error, UserError) else f"{type(error).__name__}: {text}"
