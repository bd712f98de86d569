"""The models that tests share. Set MASKFRONT_TEST_DEVICE=cuda to run them on a GPU."""

import json
import os
from functools import cache
from pathlib import Path

from maskfront import plugins
from maskfront.backbones.backbone import load_backbone
from maskfront.engine.engine import Engine
from maskfront.engine.request import Request
from maskfront.methods import Recipe

GOLDEN = Path(__file__).parent / "golden"
DEVICE = os.environ.get("MASKFRONT_TEST_DEVICE", "cpu")
BLOCK_RULES = {"edit", "renoise", "self_speculate"}
"""Those that only block models can run."""
MASKED_RULES = [name for name in plugins.names("rules") if name not in BLOCK_RULES]


@cache
def backbone(name):
    """A family's name means its golden checkpoint, with random weights; other names load as they are."""
    source = GOLDEN / name if (GOLDEN / name / "config.json").is_file() else name
    return load_backbone(str(source), device=DEVICE, dtype="float32")


@cache
def golden_cases(name, file="decodes.json"):
    return json.loads((GOLDEN / name / file).read_text())["cases"]


def request(prompt_ids, rule, *, seed=0, part=None, **recipe):
    recipe = {"rule": rule, "length": 16, "stop_at_eos": False, **recipe}
    return Request(list(prompt_ids), Recipe.model_validate(recipe), seed=(seed,), part=part)


def decode(name, prompt_ids, rule, **options):
    (decoded,) = Engine(backbone(name)).decode([request(prompt_ids, rule, **options)])
    return decoded
