"""Reads a sweep's trials as a DataFrame or as an Optuna study. The sweep may still be running."""

import json
from pathlib import Path

import optuna
import pandas as pd

from maskfront.config.settings import Document
from maskfront.config.spec import Spec
from maskfront.records.folder import open_folder
from maskfront.search.study_file import rebuild_study, stored_trials
from maskfront.tracking.params import flatten

_OBJECTIVE_KEYS = ("name", "model", "task", "objectives", "constraints", "repeats", "load", "price_per_hour")


def load_study(path: Path | str) -> optuna.Study:
    folder, manifest = open_folder(path)
    given = {key: manifest.spec[key] for key in _OBJECTIVE_KEYS if key in manifest.spec}
    spec = Document(given, f"{folder.location}/sweep.json").parse_as(Spec)
    return rebuild_study(spec, folder.trials(), stored_trials(folder.study))


def load_trials(path: Path | str) -> pd.DataFrame:
    rows = []
    for trial in open_folder(path)[0].trials():
        outcome = {key: getattr(trial, key) for key in ("reason", "stopped_by", "stopped_at", "recipe")}
        rows.append(
            {"trial": trial.trial, "status": trial.status, "origin": trial.origin, **trial.figures}
            | flatten(json.loads(trial.recipe))
            | flatten({"mechanism": trial.mechanisms})
            | outcome
        )
    return pd.DataFrame(rows)
