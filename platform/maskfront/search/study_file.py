"""`study.log`: the sweep's Optuna study as a journal file. It mirrors the folder, and the folder wins."""

import json
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, BinaryIO

import optuna
from optuna.distributions import BaseDistribution, CategoricalDistribution, FloatDistribution, IntDistribution
from optuna.storages import BaseStorage, JournalStorage
from optuna.storages.journal import BaseJournalBackend, JournalFileBackend
from optuna.trial import FrozenTrial

from maskfront.methods.recipe import OPTIONAL_METHODS
from maskfront.records.rows import Trial
from maskfront.search.study import Params, as_param, create_study, frozen

if TYPE_CHECKING:
    from maskfront.config.spec import Spec


class _SoleWriter(BaseJournalBackend):
    """Writes Optuna's journal format without its lock and fsync, since the file can be rebuilt."""

    def __init__(self, file: BinaryIO) -> None:
        self._file = file
        self._unread: list[dict[str, Any]] = []

    def append_logs(self, logs: list[dict[str, Any]]) -> None:
        lines = [json.dumps(log) + "\n" for log in logs]
        self._file.write("".join(lines).encode())
        self._unread += map(json.loads, lines)

    def read_logs(self, log_number_from: int) -> list[dict[str, Any]]:
        unread, self._unread = self._unread, []
        return unread


def journal_storage(file: BinaryIO) -> BaseStorage:
    return JournalStorage(_SoleWriter(file))


def stored_trials(path: Path) -> dict[str, FrozenTrial]:
    """The trials of a study file, by recipe. Empty if it is missing or damaged."""
    if not path.is_file():
        return {}
    try:
        storage = JournalStorage(JournalFileBackend(str(path)))
        (name,) = optuna.get_all_study_names(storage)
        trials = optuna.load_study(study_name=name, storage=storage).get_trials(False)
    except (ValueError, KeyError):
        return {}
    return by_recipe(trials)


def by_recipe(trials: Sequence[FrozenTrial]) -> dict[str, FrozenTrial]:
    return {json.dumps(trial.user_attrs["recipe"]): trial for trial in trials if "recipe" in trial.user_attrs}


def rebuild_study(
    spec: "Spec",
    trials: Sequence[Trial],
    stored: Mapping[str, FrozenTrial],
    storage: BaseStorage | None = None,
) -> optuna.Study:
    """The study of a folder's trials. Its distributions are the stored study's, if that has every trial."""
    searched = [stored.get(trial.recipe) for trial in trials if trial.origin != "baseline"]
    if stored and all(one and one.params for one in searched) and all(t.origin != "given" for t in trials):
        params = [_stored_params(stored.get(trial.recipe)) for trial in trials]
    else:
        params = _observed_params(trials)
    study = create_study(spec, storage)
    for trial, own in zip(trials, params, strict=True):
        study.add_trial(frozen(spec, trial, own, stored.get(trial.recipe)))
    return study


def _stored_params(trial: FrozenTrial | None) -> Params:
    return {name: (value, trial.distributions[name]) for name, value in trial.params.items()} if trial else {}


def _observed_params(trials: Sequence[Trial]) -> list[Params]:
    """The settings that vary among the recipes, each with a distribution that just covers its values."""
    plain = dict.fromkeys(OPTIONAL_METHODS, "none")
    settings = [plain | dict(_settings(json.loads(trial.recipe))) for trial in trials]
    values = defaultdict[str, dict[Any, None]](dict)
    for own in settings:
        for name, value in own.items():
            values[name][value] = None
    varied = {name: _covering(list(seen)) for name, seen in values.items() if len(seen) > 1}
    return [{name: (own[name], varied[name]) for name in own if name in varied} for own in settings]


def _settings(data: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    """Under the names that the space gives them, such as `rule` and `rule.threshold.tau`."""
    for key, value in data.items():
        if isinstance(value, Mapping) and "name" in value:
            yield prefix + key, value["name"]
            parameters = {name: one for name, one in value.items() if name != "name"}
            yield from _settings(parameters, f"{prefix}{key}.{value['name']}.")
        else:
            yield prefix + key, as_param(value)


def _covering(values: list[Any]) -> BaseDistribution:
    kinds = set(map(type, values))
    if kinds <= {int, float}:
        return (IntDistribution if kinds == {int} else FloatDistribution)(min(values), max(values))
    return CategoricalDistribution(values)
