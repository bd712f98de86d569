"""What each method's mechanisms did in the search."""

import json
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

from maskfront.records.report.recipes import method_names
from maskfront.records.rows import Trial


@dataclass
class Activity:
    times: int = 0
    trials_active: int = 0
    trials_enabled: int = 0


def mechanisms(trials: Sequence[Trial]) -> dict[str, dict[str, Activity]]:
    """By methods and mechanism. A trial counts its rule's and its guidance's together, so they are one."""
    found: dict[str, dict[str, Activity]] = defaultdict(lambda: defaultdict(Activity))
    for trial in trials:
        for name, times in trial.mechanisms.items():
            activity = found[method_names(json.loads(trial.recipe))][name]
            activity.times += times
            activity.trials_active += times > 0
            activity.trials_enabled += 1
    return {methods: dict(found[methods]) for methods in sorted(found)}
