"""Search the decoding methods of a diffusion language model, and find its quality-latency front.

Importing this package is cheap: Ray, torch and MLflow load only when a call needs them.
"""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from maskfront.errors import UserError

if TYPE_CHECKING:
    from maskfront.model import Model
    from maskfront.records.front import Front

__all__ = ["UserError", "load", "publish", "sweep"]


def load(model: str, *, device: str = "auto", dtype: str = "auto") -> "Model":
    """A hub id, a folder, `tiny` or a published name, ready to `generate` in this process.

    `NAME`, `NAME@alias` and `NAME@3` bring their recipe, dtype and prompt format with them. With any model,
    the last two also name a recipe.
    """
    from maskfront.registry.resolve import load_model

    return load_model(model, device, dtype)


def publish(folder: str | Path, name: str | None = None, *, allow_unconfirmed: bool = False) -> str:
    """Register a sweep's front, as `maskfront publish` does. Returns the new version, as `NAME@3`."""
    from maskfront.registry import publish as publishing

    return str(publishing.publish(folder, name, allow_unconfirmed=allow_unconfirmed)[0])


def sweep(
    spec: str | Path | Mapping[str, Any] = "demo",
    *,
    out: str | Path | None = None,
    overrides: Sequence[str] = (),
) -> "Front":
    """Run, resume or extend a sweep, as `maskfront sweep` does, and return `front.json` as an object.

    Args:
        spec: A YAML file, the name of a shipped spec, or a spec's keys and values.
        out: The sweep folder, or a URI. By default it is under `MASKFRONT_HOME`.
        overrides: Assignments such as `budget.trials=16`.
    """
    from maskfront.config.spec import read_spec
    from maskfront.sweeps.plan import make_plan
    from maskfront.sweeps.run import run_sweep

    return run_sweep(make_plan(read_spec(spec, overrides), out or None))
