"""Helpers for calls to Ray actors: their errors, their deadlines and their end."""

import asyncio
import logging
from typing import Any

import ray
from ray import exceptions
from ray.exceptions import RayTaskError

from maskfront.engine.request import DecodeError
from maskfront.errors import UserError
from maskfront.runtime.signals import terminated

logger = logging.getLogger(__name__)

DEATHS = (
    exceptions.RayActorError,
    exceptions.ActorUnschedulableError,
    exceptions.NodeDiedError,
    exceptions.ObjectLostError,
    exceptions.OutOfMemoryError,
    exceptions.WorkerCrashedError,
)
"""The errors by which Ray says that an actor, or its answer, is gone."""
MAX_CRASHES = 3
"""How many actors one call may take down before it is given up."""
_SLICES = 10


async def reply(reference: Any) -> Any:
    """Await a Ray call. A remote traceback is logged, and left out of the message of our own errors."""
    try:
        return await reference
    except RayTaskError as error:
        logger.error("A call to an actor failed: %s", error)
        if isinstance(error.cause, UserError | DecodeError):
            raise error.cause from None
        raise


async def finishes_within(future: asyncio.Future[Any], seconds: float) -> bool:
    """Wait for a future, and cancel it if it is late. Suspending the driver costs only one slice."""
    try:
        for _ in range(_SLICES):
            await asyncio.wait([future], timeout=seconds / _SLICES)
            if future.done():
                return True
        return False
    finally:
        future.cancel()


def kill(actor: Any) -> None:
    if not terminated.is_set():
        ray.kill(actor)


def one_line(error: BaseException) -> str:
    """Summarise an error that Ray may have spread over a page."""
    if isinstance(error, RayTaskError):
        error = error.cause
    if isinstance(error, exceptions.OutOfMemoryError):
        return "its node ran out of memory"
    if isinstance(error, DEATHS):
        return "its process died"
    text = " ".join(str(error).split())[:400]
    return text if isinstance(error, UserError) else f"{type(error).__name__}: {text}"
