"""How the authors of each family decode. It is a sweep's baseline, and fills the gaps of a recipe.

The block size comes from the checkpoint. Families that are not here decode one token a step.
"""

import re
from typing import Any

from maskfront.backbones.description import Description
from maskfront.backbones.loading.checkpoint import name_words
from maskfront.backbones.loading.config import section


def sdar(model: Description) -> dict[str, Any]:
    """Greedy, as their evaluation is."""
    return {"rule": {"name": "threshold", "tau": 0.85}}


def llada2(model: Description) -> dict[str, Any]:
    """2.0 and 2.1 are the same network, so only the name says which sampler is meant."""
    names = (" ".join(name_words(one.title)) for one in (model.checkpoint.base, model.checkpoint))
    edits = any(re.search(r"llada ?2 1\b", name) for name in names)
    return {"rule": "edit" if edits else {"name": "threshold", "tau": 0.95}}


def nemotron(model: Description) -> dict[str, Any]:
    return {"rule": {"name": "threshold", "tau": 0.9}}


def diffusion_gemma(model: Description) -> dict[str, Any]:
    """With the settings of the checkpoint's generation_config.json."""
    file = "generation_config.json"
    settings = model.checkpoint.read_json(file)
    given = {
        "steps": settings.get("max_denoising_steps"),
        "gamma": section(settings, "sampler_config", model.info.name, file).get("entropy_bound"),
        "t_min": settings.get("t_min"),
        "t_max": settings.get("t_max"),
        "stable_steps": settings.get("stability_threshold"),
        "stop_entropy": settings.get("confidence_threshold"),
    }
    rule = {key: value for key, value in given.items() if value is not None}
    return {"rule": {"name": "renoise", **rule}, "temperature": 1.0}
