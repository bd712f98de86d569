"""How the authors of each family decode. It is a sweep's baseline, and fills the gaps of a recipe.

The block size comes from the checkpoint. Families that are not here decode one token a step.
"""

from typing import Any

from maskfront.backbones.description import Description


def sdar(model: Description) -> dict[str, Any]:
    """Greedy, as their evaluation is."""
    return {"rule": {"name": "threshold", "tau": 0.85}}


def llada2(model: Description) -> dict[str, Any]:
    """2.0 and 2.1 are the same network, so only the name says which sampler is meant."""
    edits = any("llada2.1" in one.title.lower() for one in (model.checkpoint.base, model.checkpoint))
    return {"rule": "edit" if edits else {"name": "threshold", "tau": 0.95}}


def nemotron(model: Description) -> dict[str, Any]:
    return {"rule": {"name": "threshold", "tau": 0.9}}


def diffusion_gemma(model: Description) -> dict[str, Any]:
    """With the settings of the checkpoint's generation_config.json."""
    settings = model.checkpoint.read_json("generation_config.json")
    given = {
        "steps": settings.get("max_denoising_steps"),
        "gamma": (settings.get("sampler_config") or {}).get("entropy_bound"),
        "t_min": settings.get("t_min"),
        "t_max": settings.get("t_max"),
        "stable_steps": settings.get("stability_threshold"),
        "stop_entropy": settings.get("confidence_threshold"),
    }
    rule = {key: value for key, value in given.items() if value is not None}
    return {"rule": {"name": "renoise", **rule}, "temperature": 1.0}
