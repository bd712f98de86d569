"""The stored table: every one of 1,000 recipes on every one of 600 puzzles.

The recipes are the baseline, the starting points and a uniform draw from the space that a spec searches by
default. Each item is a file, so a build that is cut short goes on where it was.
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
from maskfront.sweeps.plan import Plan, make_plan

RECIPES, ITEMS = 1000, 600
SPEC = {
    "model": "tiny",
    "task": "puzzles",
    "items": {"search": ITEMS, "holdout": 0},
    "baseline": {"rule": {"name": "quota", "per_step": 1}, "length": 16},
    "margin": 0.04,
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


def load(scratch: Path, processes: int) -> Table:
    """Whatever `scratch` lacks is decoded first."""
    plan, recipes = _drawn()
    folder = scratch / fingerprint(
        plan.model.info.identity, plan.search_fingerprint, [r.key for r in recipes]
    )
    whole, prices = folder / "table.npz", folder / "prices.json"
    if not whole.exists():
        folder.mkdir(parents=True, exist_ok=True)
        paths = [folder / f"{item}.npz" for item in range(ITEMS)]
        missing = [path for path in paths if not path.exists()]
        with ProcessPoolExecutor(processes) as pool:
            for done, _ in enumerate(pool.map(_decode_item, missing), 1):
                print(f"Decoded {done} of {len(missing)} items", end="\r", file=sys.stderr)
            if not prices.exists():
                write_atomically(prices, json.dumps(pool.submit(_calibrated).result()).encode())
        rows = np.stack([np.load(path)["rows"] for path in paths], 1)
        priced = json.loads(prices.read_bytes())
        seconds = [CostModel(priced).estimate([Work(*work) for work in own[:, 1:].tolist()]) for own in rows]
        _save(whole, quality=rows[..., 0], seconds=np.array(seconds))
    return Table(plan, recipes, **np.load(whole))


@cache
def _drawn():
    plan, random = make_plan(read_spec(SPEC), None), Random(0)
    recipes = {recipe.key: recipe for recipe in (plan.baseline, *plan.first)}
    while len(recipes) < RECIPES:
        with suppress(InvalidRecipe):
            recipe = plan.space.draw(lambda question: question.at(random.random()), plan.model.info)
            recipes.setdefault(recipe.key, recipe)
    return plan, list(recipes.values())


@cache
def _engine():
    import torch

    from maskfront.backbones.backbone import load_backbone
    from maskfront.engine.engine import Engine

    torch.set_num_threads(1)
    return Engine(load_backbone("tiny", device="cpu", dtype="float32"), memo_bytes=64 << 20)


def _calibrated():
    from maskfront.engine.timing import calibrate

    plan, _ = _drawn()
    prompts = [case.prompt_ids for case in plan.items.search]
    return CostModel.fit(calibrate(_engine(), prompts, plan.longest, 1)).prices


def _decode_item(path):
    """All recipes on one item, where they can share passes."""
    plan, recipes = _drawn()
    case = plan.items.search[int(path.stem)]
    decodes = list(_engine().decode(Request(case.prompt_ids, one, (0, int(case.id, 16))) for one in recipes))
    scores = plan.spec.task.scorer().score([case.item] * len(decodes), [one.text for one in decodes])
    rows = [(score["quality"], *astuple(one.work)) for score, one in zip(scores, decodes, strict=True)]
    _save(path, rows=np.array(rows))


def _save(path, **arrays):
    buffer = io.BytesIO()
    np.savez_compressed(buffer, **arrays)
    write_atomically(path, buffer.getvalue())
