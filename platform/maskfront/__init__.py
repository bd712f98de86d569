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

__all__ = ["UserError", "load", "sweep"]


def load(model: str, *, device: str = "auto", dtype: str = "auto") -> "Model":
    """A hub id, a folder or `tiny`, ready to `generate` in this process."""
    from maskfront.model import Model

    return Model(model, device=device, dtype=dtype)


def sweep(
    spec: str | Path | Mapping[str, Any] = "demo",
    *,
    out: str | Path | None = None,
    overrides: Sequence[str] = (),
) -> "Front":
    """Run, resume or extend a sweep, as `maskfront sweep` does, and return `front.json` as an object.

    Args:
        spec: A YAML file, the name of a shipped spec, or a spec's keys and values.
        out: The sweep folder. By default it is under `MASKFRONT_HOME`.
        overrides: Assignments such as `budget.trials=16`.
    """
    from maskfront.search.plan import make_plan
    from maskfront.search.spec import read_spec
    from maskfront.search.sweep import run_sweep

    return run_sweep(make_plan(read_spec(spec, overrides), Path(out) if out else None))
