"""Settles a sweep's `aim`, and the defaults that follow from it."""

from maskfront.config.spec import EDGE, Spec
from maskfront.records.manifest import Manifest

_MOST_TRIALS = 500


def default_decodes(items: int) -> int:
    """Enough to screen a hundred or so recipes and to run the best few in full."""
    return min(20 * items, max(3000, 8 * items))


def with_aim(spec: Spec, stored: Manifest | None, search_items: int, holdout: int) -> Spec:
    """Without an `aim`, a folder keeps its own. A new one ships, if there is a recipe to confirm."""
    may_ship = not spec.why_not_to_ship() and (stored.spec.get("aim") == "ship" if stored else holdout > 0)
    ships, budget = spec.aim == "ship" or (spec.aim is None and may_ship), spec.budget
    if "trials" not in budget.model_fields_set and (ships or budget.decodes):
        decodes = budget.decodes or spec.repeats * default_decodes(search_items)
        most = max(_MOST_TRIALS, decodes // (8 * spec.repeats))
        budget = budget.model_copy(update={"trials": most, "decodes": decodes})
    if not ships:
        return spec.model_copy(update={"budget": budget})
    sampler = spec.sampler if "sampler" in spec.model_fields_set else EDGE
    return spec.model_copy(update={"aim": "ship", "budget": budget, "sampler": sampler})
