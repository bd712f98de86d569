"""Reads the built-in rules that both engines have."""

from typing import Any

from maskfront.export import NotExportable, RecipeKeys


def check_rule(keys: RecipeKeys, family: str, *known: str) -> None:
    if keys.rule not in known:
        raise NotExportable(f"for {family} it has no rule '{keys.rule}', only {', '.join(known)}")


def commits_per_step(keys: RecipeKeys) -> int:
    """Of `quota`, which must commit the most confident positions, and equally many in each step."""
    keys.require("rule.order", "confidence")
    steps = keys.take("rule.steps")
    if steps is not None and steps < keys.peek("length"):
        raise NotExportable("it cannot share `rule.steps` among the blocks")
    return keys.take("rule.per_step", 1)


def renoise_options(keys: RecipeKeys) -> tuple[int, float, dict[str, Any]]:
    """The steps, the entropy bound, and the other settings under the names that both engines use."""
    keys.require("temperature", 1)
    gamma = keys.take("rule.gamma")
    if gamma <= 0:
        raise NotExportable("it needs a `rule.gamma` above 0")
    options = {
        "t_min": keys.take("rule.t_min"),
        "t_max": keys.take("rule.t_max"),
        "stability_threshold": keys.take("rule.stable_steps"),
        "confidence_threshold": keys.take("rule.stop_entropy"),
    }
    return keys.take("rule.steps"), gamma, options


def nemotron_notes(keys: RecipeKeys, block: int) -> list[str]:
    """Check what both engines ask of a Nemotron recipe, and say where both differ from it."""
    check_rule(keys, "nemotron", "threshold", "quota")
    if block < 2:
        raise NotExportable("its diffusion needs a `block` of 2 or more")
    if keys.peek("length") % block:
        return ["The last block was measured short, and the engine decodes it whole before it cuts the text."]
    return []
