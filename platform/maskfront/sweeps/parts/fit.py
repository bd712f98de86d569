"""Fits a part on the backbone actors, for a sweep or by itself."""

from collections.abc import Sequence
from contextlib import closing
from dataclasses import replace
from pathlib import Path

from maskfront.backbones.description import Description, describe
from maskfront.callbacks import SweepCallback
from maskfront.config.spec import Spec
from maskfront.errors import UserError
from maskfront.evaluation.splits import Case, Splits, divide
from maskfront.fingerprints import fingerprint
from maskfront.fitting import Fitter
from maskfront.fitting.fitter import Texts
from maskfront.fitting.replacing import save_part
from maskfront.fitting.store import stored_path
from maskfront.methods import Part
from maskfront.runtime.backend import Backend
from maskfront.runtime.cluster import cluster
from maskfront.runtime.loop import BackgroundLoop
from maskfront.runtime.pool import Pool, fetch_weights
from maskfront.runtime.signals import interrupt_on_sigterm, terminable
from maskfront.storage import locations
from maskfront.storage.home import writable_folder
from maskfront.sweeps.parts.labelled import check_fit, labelled_ids
from maskfront.tracking.client import log_part


async def fit_part(
    backend: Backend,
    spec: Spec,
    model: Description,
    kind: str,
    cases: Sequence[Case],
    texts: Texts,
    length: int,
    block: int,
    callback: SweepCallback,
) -> Part:
    """Fit on the workers, and report what the fitter found."""
    fitter, prompts = spec.fitter(kind), [case.prompt_ids for case in cases]
    setting = {
        "prompts": prompts,
        "length": length,
        "block": min(block, length),
        "seed": spec.seed,
        "texts": texts,
    }
    backbone = f"{model.info.identity} {spec.dtype}"
    key = fingerprint(backbone, type(fitter).__name__, fitter.model_dump(mode="json"), setting)
    part = await backend.fit(fitter, setting, callback.on_progress, key)
    part = replace(part, items=[] if fitter.reads_labels else [case.id for case in cases])
    for line in fitter.findings(part):
        callback.on_stage(line)
    return part


def cases_for(fitter: Fitter, items: Splits, length: int) -> list[Case]:
    """The items to fit on. Only a fitter that learns from labelled texts may fall back on held-out ones."""
    cases = items.for_fitting(fitter.prompts, length)
    return cases or (items.holdout[: fitter.prompts] if fitter.reads_labels else [])


def fit_alone(
    kind: str,
    spec: Spec,
    length: int,
    block: int,
    out: Path | None,
    callback: SweepCallback,
    *,
    allow_worse: bool = False,
) -> Path:
    """Fit on items that a sweep with this spec would not hold out. Store the part, and log it."""
    model, fitter = describe(spec.model), spec.fitter(kind)
    cases = cases_for(fitter, divide(spec.task, model, spec.items, spec.seed), length)
    texts = labelled_ids(fitter, spec.task, model)
    check_fit(fitter, model, texts)
    path = out.expanduser().resolve() if out else stored_path(kind, model)
    if path.is_dir():
        raise UserError(f"--out {path} is a folder. Give a file, such as {path / kind}.safetensors.")
    if not out and fitter.reads_labels and path.is_file():
        _refuse_to_lose(path, fitter.loss(Part.load(path, kind, model.info), texts))
    locations.refuse_if_it_vanishes(path.resolve(), "Give --out a path on shared storage.")
    writable_folder(path.parent)
    fetch_weights(model)
    callback.on_stage(f"Fitting {kind} for {model.info.name} on {len(cases)} prompts")
    with (
        terminable(),
        cluster(),
        closing(
            Pool(
                model.checkpoint.source,
                spec.dtype,
                spec.workers,
                on_news=callback.on_stage,
                on_warning=callback.on_warning,
            )
        ) as pool,
        closing(BackgroundLoop()) as loop,
    ):
        interrupt_on_sigterm()
        loop.run(pool.describe())
        part = loop.run(fit_part(pool, spec, model, kind, cases, texts, length, block, callback))
    save_part(part, path, fitter, model, callback.on_stage, allow_worse=allow_worse)
    try:
        log_part(
            path, {"model": model.info.name, "task": spec.task.name, **fitter.model_dump()}, part.metrics
        )
    except Exception as error:
        callback.on_warning(f"the part is saved, but MLflow did not record it ({type(error).__name__}).")
    return path


def _refuse_to_lose(path: Path, loss: str | None) -> None:
    if loss:
        raise UserError(
            f"this fit would replace {path}, which also {loss}. Give those texts again, or write the new "
            "part elsewhere with --out, or delete the old one."
        )
