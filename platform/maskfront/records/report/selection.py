"""What the report shows of a selected trial: its figures, its recipe to copy, and its decode to replay."""

import json
import math
import shlex
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from typing import Any

import pydantic
import yaml

from maskfront.methods import Recipe
from maskfront.records.folder import SweepFolder
from maskfront.records.front import Changes, Front, Point, Replay
from maskfront.records.manifest import Manifest
from maskfront.records.report.finalists import finalists
from maskfront.records.report.numbers import counted, duration, figure, percent
from maskfront.records.report.objectives import objectives
from maskfront.records.report.recipes import method_names
from maskfront.records.rows import Trial

_LONGEST_EXAMPLE = 60
_Facts = list[tuple[str, str]]


@dataclass(frozen=True)
class Card:
    label: str
    standing: str
    facts: _Facts
    recipe: str
    command: str


def cards(
    folder: SweepFolder, front: Front, manifest: Manifest, trials: Sequence[Trial], replay: Replay | None
) -> dict[int, dict[str, Any]]:
    """The fields of a `Card` for every trial."""
    model = str(manifest.spec.get("model", front.environment.model))
    start = ["maskfront", "generate", "--model", model, "--dtype", front.environment.dtype or "auto"]
    prompt = _example(replay.prompt if replay else "")

    def card(label: str, standing: str, facts: _Facts, recipe: dict[str, Any]) -> dict[str, Any]:
        block = yaml.safe_dump(recipe, sort_keys=False, default_flow_style=False)
        line = yaml.safe_dump(recipe, sort_keys=False, default_flow_style=True, width=math.inf)
        command = shlex.join([*start, "--live", "--recipe", line.strip(), prompt])
        return asdict(Card(label, standing, facts, block.strip(), command))

    found, goals = {}, objectives(front)
    for one in finalists(front):
        standing = "recommended" if one.point.trial == front.recommended.trial else one.verdict
        recipe = one.point.recipe_in(front.folder)
        found[one.point.trial] = card(one.point.label, standing, _measured(front, one.point), recipe)
    for trial in trials:
        if trial.trial not in found:
            values = {goal: goal.of_trial(trial) for goal in goals}
            facts = [(goal.search_title, goal.shown(x)) for goal, x in values.items() if math.isfinite(x)]
            facts += [(trial.status.capitalize(), trial.reason[:200])] if trial.reason else []
            recipe = _with_parts(json.loads(trial.recipe), folder)
            standing = "failed" if trial.status == "failed" else "not confirmed"
            found[trial.trial] = card(method_names(recipe), standing, facts, recipe)
    return found


def decodes(replay: Replay | None) -> dict[int, dict[str, Any]]:
    """The stored decodes, by trial."""
    stored = {**replay.others, replay.trial: Changes.of(replay.frames)} if replay else {}
    return {trial: changes.model_dump() for trial, changes in stored.items()}


def _measured(front: Front, point: Point) -> _Facts:
    """The figures that the table of finalists leaves out, at least on a phone."""
    alone = " alone" * bool(front.load)
    low, high = map(duration, point.latency_interval)
    guesses = point.recipe.get("speculate", 0)
    facts = [
        ("Quality, 95% interval", "{:.3f} to {:.3f}".format(*point.quality_interval)),
        (f"Latency{alone}, 95% interval", f"{low} to {high}"),
        (f"p95 latency{alone}", duration(point.latency_p95_s)),
        (f"Tokens a second{alone}", figure(point.tokens_per_s)),
        ("Passes", figure(point.metrics.get("passes"))),
        ("Speculation", f"{counted(guesses, 'canvas', 'canvases')} ahead" if guesses else "none"),
    ]
    facts += [("Outputs changed", percent(point.changed))] * (point.changed is not None)
    return facts + [("Average rank", figure(point.average_rank))] * (point.average_rank is not None)


def _with_parts(recipe: dict[str, Any], folder: SweepFolder) -> dict[str, Any]:
    """Name the fitted parts in the folder that the trial ran with, as a point's recipe does."""
    if not any(folder.path.glob("parts/*.safetensors")):
        return recipe
    try:
        built = Recipe.model_validate(recipe)
    except pydantic.ValidationError:  # Its method is not installed here.
        return recipe
    for key, method in (("rule", built.rule), ("steering", built.steering)):
        kind = method.needs.part if method else None
        if kind and not recipe[key].get("part") and folder.part_path(kind).is_file():
            recipe[key]["part"] = folder.shown(folder.part_path(kind))
    return recipe


def _example(prompt: str) -> str:
    """One of the task's prompts, if it can be read at a glance and not be taken for an option."""
    fits = 0 < len(prompt) <= _LONGEST_EXAMPLE and prompt.isprintable() and not prompt.startswith("-")
    return prompt if fits else "Your prompt"
