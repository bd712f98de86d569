"""The stored tables: every one of some hundred recipes on every item.

The recipes are the baseline, the starting points and a uniform draw from the spec's space. Each item is a
file, so a build that is cut short goes on where it was.
"""

import io
import json
import sys
from concurrent.futures import ProcessPoolExecutor
from contextlib import suppress
from dataclasses import astuple, dataclass
from functools import cache
from pathlib import Path
from random import Random

import numpy as np

from maskfront.config.spec import read_spec
from maskfront.engine.request import Request, Work
from maskfront.evaluation.cost_model import CostModel
from maskfront.fingerprints import fingerprint
from maskfront.methods import Recipe
from maskfront.search.space import InvalidRecipe
from maskfront.storage.atomic import write_atomically
from maskfront.sweeps.planning.plan import Plan
from maskfront.sweeps.planning.planner import make_plan


@dataclass(frozen=True)
class Shape:
    spec: str
    """A shipped spec."""
    overrides: tuple[str, ...]
    recipes: int
    items: int
    drift: float = 0
    """The noise on each weight matrix, as a share of its own spread."""


_AT_32 = ("space=null", "baseline.length=32", "task={name: puzzles, size: 32}")
SHAPES = {
    "tiny": Shape("demo", ("space=null",), 1000, 600),
    "tiny-16": Shape("demo", ("space=null",), 500, 600),
    "tiny-16-drifted": Shape("demo", ("space=null",), 500, 300, drift=0.05),
    "tiny-32": Shape("demo", _AT_32, 300, 400),
    "tiny-block": Shape("demo-block", ("task=chains",), 150, 256),
    "modernbert": Shape("modernbert-text", ("dtype=bfloat16",), 80, 48),
}


@dataclass(frozen=True)
class Table:
    plan: Plan
    recipes: list[Recipe]
    """The baseline is the first."""
    quality: np.ndarray
    """[recipe, item]"""
    seconds: np.ndarray
    """[recipe, item], as the search estimates them."""

    @property
    def starts(self) -> int:
        """How many of the first recipes are the baseline and the methods at their defaults."""
        return len({recipe.key for recipe in (self.plan.baseline, *self.plan.first)})

    def divided(self, seed: int) -> list[np.ndarray]:
        """The items, shuffled and halved: those to search, and those to hold out."""
        return np.split(np.random.default_rng(seed).permutation(self.quality.shape[1]), 2)


def load(scratch: Path, processes: int, name: str = "tiny") -> Table:
    """Whatever `scratch` lacks is decoded first."""
    shape = SHAPES[name]
    plan, recipes = _drawn(shape)
    keys = [recipe.key for recipe in recipes]
    folder = scratch / f"{name}-{fingerprint(plan.model.info.identity, plan.search_fingerprint, keys)}"
    whole, prices = folder / "table.npz", folder / "prices.json"
    if not whole.exists():
        folder.mkdir(parents=True, exist_ok=True)
        paths = [folder / f"{item}.npz" for item in range(len(plan.items.search))]
        missing = [path for path in paths if not path.exists()]
        with ProcessPoolExecutor(processes) as pool:
            for done, _ in enumerate(pool.map(_decode_item, [shape] * len(missing), missing), 1):
                print(f"{name}: decoded {done} of {len(missing)} items", end="\r", file=sys.stderr)
            if not prices.exists():
                write_atomically(prices, json.dumps(pool.submit(_calibrated, shape).result()).encode())
        rows = np.stack([np.load(path)["rows"] for path in paths], 1)
        priced = json.loads(prices.read_bytes())
        seconds = [CostModel(priced).estimate([Work(*work) for work in own[:, 1:].tolist()]) for own in rows]
        _save(whole, quality=rows[..., 0], seconds=np.array(seconds))
    return Table(plan, recipes, **np.load(whole))


@cache
def _drawn(shape):
    spec = read_spec(shape.spec, [*shape.overrides, f"items={{search: {shape.items}, holdout: 0}}"])
    plan, random = make_plan(spec, None), Random(0)
    recipes = {recipe.key: recipe for recipe in (plan.baseline, *plan.first)}
    while len(recipes) < shape.recipes:
        with suppress(InvalidRecipe):
            recipe = plan.space.draw(lambda parameter: parameter.at(random.random()), plan.model.info)
            recipes.setdefault(recipe.key, recipe)
    return plan, list(recipes.values())


@cache
def _engine(shape):
    import torch

    from maskfront.backbones.backbone import load_backbone
    from maskfront.engine.engine import Engine

    torch.set_num_threads(1)
    spec = _drawn(shape)[0].spec
    backbone = load_backbone(spec.model, device="cpu", dtype=spec.dtype)
    if shape.drift:
        torch.manual_seed(0)
        for weight in backbone.network.parameters():
            if weight.ndim == 2:
                weight.data += shape.drift * weight.data.std() * torch.randn_like(weight)
    return Engine(backbone, memo_bytes=256 << 20)


@cache
def _scorer(shape):
    return _drawn(shape)[0].spec.task.scorer()


def _calibrated(shape):
    from maskfront.engine.timing import calibrate

    plan, _ = _drawn(shape)
    prompts = [case.prompt_ids for case in plan.items.search]
    return CostModel.fit(calibrate(_engine(shape), prompts, plan.longest, 1)).prices


def _decode_item(shape, path):
    """All recipes on one item, where they can share passes."""
    plan, recipes = _drawn(shape)
    case = plan.items.search[int(path.stem)]
    requests = (Request(case.prompt_ids, one, (0, int(case.id, 16))) for one in recipes)
    decodes = list(_engine(shape).decode(requests))
    texts = list(dict.fromkeys(one.text for one in decodes))
    scores = dict(zip(texts, _scorer(shape).score([case.item] * len(texts), texts), strict=True))
    _save(path, rows=np.array([(scores[one.text]["quality"], *astuple(one.work)) for one in decodes]))


def _save(path, **arrays):
    buffer = io.BytesIO()
    np.savez_compressed(buffer, **arrays)
    write_atomically(path, buffer.getvalue())
