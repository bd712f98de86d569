"""Decodes the held-out items in this process, with the seeds that the sweep gave them."""

import warnings
from dataclasses import replace
from pathlib import Path

from maskfront.backbones.description import Description, describe
from maskfront.engine.admission import check_request
from maskfront.engine.request import DecodeError, Request
from maskfront.errors import UserError
from maskfront.evaluation.splits import Case
from maskfront.methods import Method, Part
from maskfront.model import Model
from maskfront.progress import progress
from maskfront.records.front import Point
from maskfront.registry.resolve import published_backbone
from maskfront.registry.result import SweepResult
from maskfront.registry.weights import find_model
from maskfront.verify.protocol import Protocol, Texts
from maskfront.verify.runs import Prepared, Run, RunFailed


def choose_model(result: SweepResult, given: str | None) -> Description:
    """`given`, or else the sweep's folder of weights as it is now, or else the weights that were measured."""
    source = result.backbone.source
    if given:
        return published_backbone(given) or describe(given)
    if Path(source).is_absolute() and Path(source).is_dir():
        return describe(source)
    return find_model(result.backbone)


class LocalRunner:
    def __init__(
        self, result: SweepResult, protocol: Protocol, model: Description, device: str, dtype: str | None
    ) -> None:
        self._result, self._protocol, self._description = result, protocol, model
        self._model = Model(model, device=device, dtype=dtype or result.environment.dtype or "auto")

    def prepare(self, point: Point) -> Prepared:
        """Check that a point can run on the model, before any weight loads. Returns what runs it."""
        protocol, model, recipe = self._protocol, self._description, self._result.recipe(point)
        part = self._part(recipe.rule, point.part)
        steering_part = self._part(recipe.steering, point.steering_part)
        requests: list[tuple[str, Request]] = []
        for id_, item in protocol.items.items():
            case = Case(id_, item, model, protocol.chat)
            case.check_fits(recipe.length)
            for repeat in range(protocol.samples_of(recipe)):
                seed = (protocol.seed, int(id_, 16), repeat)
                requests.append((id_, Request(case.prompt_ids, recipe, seed, part, False, steering_part)))
        try:
            check_request(model, requests[0][1])
        except UserError as error:
            raise UserError(f"trial {point.trial}, {point.label}: {error}") from error

        def run() -> Run:
            texts: Texts = {}
            passes = 0
            decodes = self._model.generate_many(request for _, request in requests)
            try:
                with progress(point.label, len(requests)) as advance:
                    for (id_, _), decoded in zip(requests, decodes, strict=True):
                        texts.setdefault(id_, []).append(decoded.text or "")
                        passes += decoded.passes
                        advance("")
            except DecodeError as error:
                raise RunFailed(f"{point.label} failed on '{model.info.name}': {error}") from error
            return Run(texts, passes / len(requests))

        return run

    def _part(self, method: Method | None, stored_as: str | None) -> Part | None:
        """The part that was measured. Whether it still serves on other weights is what is being tested."""
        part, info = self._result.part(method, stored_as), self._description.info
        if part is None:
            return None
        if info.identity != self._result.backbone.identity:
            warnings.warn(
                f"the {part.kind} part was fitted on the earlier weights, and runs as it is. To ship it with "
                f"these, fit it again: maskfront fit {part.kind}.",
                stacklevel=2,
            )
        return replace(part, backbone=info.identity)
