"""The trials of a sweep, by number and by recipe. Every change is written to the folder at once."""

import json
import logging
from collections.abc import Iterator

from maskfront.errors import UserError
from maskfront.methods import Recipe
from maskfront.records.folder import SweepFolder
from maskfront.records.rows import Origin, Trial

_logger = logging.getLogger(__name__)


class TrialStore:
    def __init__(self, folder: SweepFolder) -> None:
        self._folder = folder
        self.rows = folder.trials()
        """In the order of their numbers, which have gaps where trials were lost. It grows only at its end."""
        self._by_number = {trial.trial: trial for trial in self.rows}
        self._by_key = {trial.recipe: trial for trial in self.rows}

    def __len__(self) -> int:
        return len(self.rows)

    def __iter__(self) -> Iterator[Trial]:
        return iter(self.rows)

    def __getitem__(self, number: int) -> Trial:
        return self._by_number[number]

    def get(self, number: int | None) -> Trial | None:
        return None if number is None else self._by_number.get(number)

    def find(self, key: str) -> Trial | None:
        return self._by_key.get(key)

    def add(self, recipe: Recipe, origin: Origin) -> Trial:
        """The trial of a recipe: the stored one, or else a new one."""
        key = recipe.key
        if key not in self._by_key:
            trial = Trial(self.rows[-1].trial + 1 if self.rows else 0, key, origin)
            self._folder.write_trial(trial)
            self._by_number[trial.trial] = self._by_key[key] = trial
            self.rows.append(trial)
        return self._by_key[key]

    def recipe(self, trial: Trial) -> Recipe:
        try:
            return Recipe.model_validate(json.loads(trial.recipe))
        except ValueError as error:
            raise UserError(
                f"trial {trial.trial} of {self._folder.location} has a recipe that cannot be built here: "
                f"{trial.recipe}. Install the package of its rule again, or use a new folder."
            ) from error

    def update(self, trial: Trial, **outcome: object) -> None:
        """Replace a trial's outcome. Whatever is not given is as in a trial that has just begun."""
        updated = Trial(trial.trial, trial.recipe, trial.origin, **outcome)  # type: ignore[arg-type]
        if updated != trial:
            self._folder.write_trial(updated)
            vars(trial).update(vars(updated))
            reason = f" ({trial.reason})" if trial.reason else ""
            _logger.info("Trial %d %s%s: %s", trial.trial, trial.status, reason, trial.recipe)

    def mark_given(self, trial: Trial) -> None:
        if trial.origin != "given":
            trial.origin = "given"
            self._folder.write_trial(trial)

    def fail(self, trial: Trial, reason: str) -> None:
        self.update(trial, status="failed", reason=reason)

    def close(self) -> None:
        self._folder.write_trials(self.rows)
