"""The conformance tests that every rule passes, built in or not. Subclass them in a pytest file:

>>> class TestMyRule(RuleConformance):
...     rule = {"name": "my_rule", "tau": 0.8}
"""

import itertools
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path
from typing import Any, ClassVar, get_args

import numpy as np

from maskfront import plugins
from maskfront.backbones.backbone import Backbone, load_backbone
from maskfront.backbones.description import Description
from maskfront.engine.engine import Engine
from maskfront.engine.request import Decoded, Request
from maskfront.methods import Guidance, Part, Recipe, Rule
from maskfront.methods.recipe import Cache

_ENGINE_COUNTS = {"fallbacks", "overdue_steps"}
_PROMPT_SIZES = (5, 11)
_SAMPLING_TEMPERATURE = 0.8


class RuleConformance:
    """Decodes a few prompts with the rule: whole and in blocks, greedy and sampled, and under each cache.

    Whatever the rule's `needs` or `objection` rule out is skipped.
    """

    rule: ClassVar[Rule | Mapping[str, Any] | str]
    """As in a recipe. Choose parameters under which its mechanisms act."""
    guidance: ClassVar[Guidance | Mapping[str, Any] | str | None] = None
    """By default none, unless the rule needs one: then the first that offers what it reads."""
    model: ClassVar[str] = "tiny"
    """A small model. It runs in float64, so that rounding cannot decide a tie differently in a batch."""
    part: ClassVar[Part | Path | str | None] = None
    """For a fitted rule. By default the rule's own `part`, or `parts/KIND.safetensors` in the checkpoint."""
    prompts: ClassVar[Sequence[str | Sequence[int]]] = ()
    """Texts or token ids. By default, two of random tokens."""
    device: ClassVar[str] = "cpu"
    length: ClassVar[int] = 16
    block: ClassVar[int] = 6

    def test_ends_without_the_backstop(self) -> None:
        for run in _runs(self):
            assert "overdue_steps" not in run.decoded.counts, (
                f"it revokes or holds for so long that the engine had to step in, under {run}"
            )

    def test_leaves_the_prompt_alone(self) -> None:
        closing = _backbone(self.model, self.device).info.closing
        for run in _runs(self):
            prompt = list(run.request.prompt_ids)
            for ids in run.canvases:
                frame = ids[: len(prompt)] + ids[len(ids) - len(closing) :]
                assert frame == [*prompt, *closing], f"it changed a token that is not generated, under {run}"

    def test_leaves_no_mask(self) -> None:
        mask_id = _backbone(self.model, self.device).info.mask_id
        for run in _runs(self):
            assert len(run.decoded.ids) == self.length, f"the answer has the wrong length, under {run}"
            assert mask_id not in run.decoded.ids, f"a mask is left, under {run}"

    def test_counts_only_declared_mechanisms(self) -> None:
        for run in _runs(self):
            declared = _ENGINE_COUNTS.union(*(method.mechanisms for method in run.request.recipe.methods))
            stray = sorted(run.decoded.counts.keys() - declared)
            assert not stray, f"it counts {stray}, which its `mechanisms` do not name"

    def test_never_changes_settled_text(self) -> None:
        for run in _runs(self):
            final = [*run.request.prompt_ids, *run.decoded.ids]
            for number, (ids, settled) in enumerate(zip(run.canvases, run.settled, strict=True)):
                for later in (*run.canvases[number:], final):
                    kept = min(settled, len(later))
                    assert later[:kept] == ids[:kept], f"it changed text that `settled` promised, under {run}"

    def test_repeats_under_a_seed(self) -> None:
        # One request at a time, so that only the rule's own randomness or leftover state can differ.
        engine = Engine(_backbone(self.model, self.device))
        for run in _runs(self):
            (again,) = engine.decode([run.request])
            assert _outcome(again) == _outcome(run.decoded), (
                f"a second run differs; draw from `canvas.rng` and keep state private. Under {run}"
            )

    def test_ignores_the_seed_unless_it_declares_randomness(self) -> None:
        runs = [run for run in _runs(self) if not run.request.recipe.is_random]
        reseeded = [replace(run.request, seed=(*run.request.seed, 1)) for run in runs]
        for run, decoded in zip(
            runs, Engine(_backbone(self.model, self.device)).decode(reseeded), strict=True
        ):
            assert _outcome(decoded) == _outcome(run.decoded), (
                f"another seed gives another decode; say so in `Needs.randomness`. Under {run}"
            )

    def test_does_not_depend_on_the_batch(self) -> None:
        self._assert_same_together(Engine(_backbone(self.model, self.device)), "in a batch")

    def test_does_not_depend_on_the_memo(self) -> None:
        engine = Engine(_backbone(self.model, self.device), memo_bytes=1 << 26)
        self._assert_same_together(engine, "while the memo fills")
        self._assert_same_together(engine, "from the memo")

    def test_stopping_early_gives_the_same_text(self) -> None:
        runs = _runs(self)
        # A token that turns up early becomes an end token, so that there is something to stop at.
        early = Counter(token for run in runs for token in run.decoded.ids[: self.length // 2])
        backbone = _with_end_token(_backbone(self.model, self.device), early.most_common(1)[0][0])
        requests = [run.request for run in runs]
        stopping = [
            replace(one, recipe=one.recipe.model_copy(update={"stop_at_eos": True})) for one in requests
        ]
        decodes = list(Engine(backbone).decode(requests + stopping))
        answer = backbone.description.answer_ids
        for run, full, stopped in zip(runs, decodes[: len(runs)], decodes[len(runs) :], strict=True):
            assert answer(stopped.ids) == answer(full.ids), (
                f"stopping early changed the text; a rule that revokes must define `settled`. Under {run}"
            )

    def _assert_same_together(self, engine: Engine, where: str) -> None:
        runs = _runs(self)
        for run, decoded in zip(runs, engine.decode(run.request for run in runs), strict=True):
            assert _outcome(decoded) == _outcome(run.decoded), f"it decodes differently {where}, under {run}"


@dataclass(frozen=True)
class _Run:
    """A request decoded alone, with its canvas and the end of its settled text after each pass."""

    request: Request
    decoded: Decoded
    canvases: Sequence[list[int]]
    settled: Sequence[int]

    def __str__(self) -> str:
        return f"the recipe {self.request.recipe.as_dict()} and the prompt {self.request.prompt_ids}"


_RUNS: dict[type, list[_Run]] = {}
"""By class, since pytest makes an instance for each test."""


def _runs(suite: RuleConformance) -> list[_Run]:
    if type(suite) not in _RUNS:
        backbone = _backbone(suite.model, suite.device)
        _RUNS[type(suite)] = [_watch(backbone, request) for request in _requests(suite, backbone)]
    return _RUNS[type(suite)]


def _watch(backbone: Backbone, request: Request) -> _Run:
    engine = Engine(backbone)
    job, canvases, settled = engine.submit(request), [], []
    while not engine.step():
        canvases.append(job.decode.canvas.ids.tolist())
        settled.append(job.decode.settled())
    return _Run(request, job.result(), [*canvases, job.decode.canvas.ids.tolist()], [*settled, 0])


def _requests(suite: RuleConformance, backbone: Backbone) -> list[Request]:
    info = backbone.info
    rule = Recipe.model_validate({"rule": suite.rule}).rule
    part = _part(suite, rule, backbone)
    common = {"rule": rule, "guidance": suite.guidance or _guidance_for(rule), "length": suite.length}
    settings: list[dict[str, Any]] = [{}, {"block": suite.block, "temperature": _SAMPLING_TEMPERATURE}]
    settings += [{"block": suite.block, "cache": kind} for kind in get_args(Cache)]
    recipes = [Recipe.model_validate({**common, **setting, "stop_at_eos": False}) for setting in settings]
    possible = [recipe for recipe in recipes if not recipe.conflict(info, part)]
    assert possible, recipes[-1].model_copy(update={"cache": "none"}).conflict(info, part)

    pairs = itertools.product(possible, _prompts(suite, backbone.description))
    return [Request(prompt, recipe, (seed,), part) for seed, (recipe, prompt) in enumerate(pairs)]


def _prompts(suite: RuleConformance, model: Description) -> list[list[int]]:
    if suite.prompts:
        return [model.encode(prompt) if isinstance(prompt, str) else list(prompt) for prompt in suite.prompts]
    info, rng = model.info, np.random.default_rng(0)
    ordinary = np.setdiff1d(np.arange(info.vocab_size), [info.mask_id, *info.end_ids, *info.opening])
    return [[*info.opening, *rng.choice(ordinary, size).tolist()] for size in _PROMPT_SIZES]


def _guidance_for(rule: Rule) -> str | None:
    wanted = rule.needs.shared
    offering = (name for name in plugins.names("guidance") if wanted in plugins.load("guidance", name).offers)
    return next(offering, None) if wanted else None


def _part(suite: RuleConformance, rule: Rule, backbone: Backbone) -> Part | None:
    kind, given = rule.needs.part, suite.part or getattr(rule, "part", None)
    if kind is None:
        return None
    if isinstance(given, Part):
        return given
    shipped = backbone.description.checkpoint.folder / "parts" / f"{kind}.safetensors"
    return Part.load(Path(given or shipped), kind, backbone.info)


@cache
def _backbone(model: str, device: str) -> Backbone:
    loaded = load_backbone(model, device=device, dtype="float32")
    return Backbone(loaded.description, loaded.network.double())


def _with_end_token(backbone: Backbone, token: int) -> Backbone:
    info = replace(backbone.info, end_ids=(*backbone.info.end_ids, token))
    return Backbone(replace(backbone.description, info=info), backbone.network)


def _outcome(decoded: Decoded) -> tuple[Any, ...]:
    return decoded.ids, decoded.commit_steps, decoded.steps, decoded.passes, decoded.counts
