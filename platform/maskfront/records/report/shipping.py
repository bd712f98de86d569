"""The recommended recipe, in the two forms that a reader copies."""

import math
import shlex

import yaml

from maskfront.records.front import Front, Replay
from maskfront.records.manifest import Manifest

_LONGEST_EXAMPLE = 60


def recipe_yaml(front: Front) -> str:
    return yaml.safe_dump(front.recipe_to_ship, sort_keys=False, default_flow_style=None, width=64).strip()


def command(front: Front, manifest: Manifest, replay: Replay | None) -> str:
    recipe = yaml.safe_dump(front.recipe_to_ship, sort_keys=False, default_flow_style=True, width=math.inf)
    model = str(manifest.spec.get("model", front.environment.model))
    options = ["--model", model, "--dtype", front.environment.dtype or "auto", "--recipe", recipe.strip()]
    return shlex.join(["maskfront", "generate", *options, _example(replay.prompt if replay else "")])


def _example(prompt: str) -> str:
    """One of the task's prompts, if it can be read at a glance and not be taken for an option."""
    fits = 0 < len(prompt) <= _LONGEST_EXAMPLE and prompt.isprintable() and not prompt.startswith("-")
    return prompt if fits else "Your prompt"
