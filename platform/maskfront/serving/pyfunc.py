"""Loads a published version for `mlflow.pyfunc.load_model`. Its `MLmodel` file names this module."""

import inspect
import json
import warnings
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from maskfront.errors import UserError
from maskfront.model import Model
from maskfront.registry.loaded_release import LoadedRelease, ServedRecipe
from maskfront.registry.names import Reference
from maskfront.registry.release import FILE_NAME, read_release
from maskfront.registry.weights import find_model
from maskfront.serving.answer import Answer
from maskfront.serving.api.bodies import Body, ChatBody, CompletionBody
from maskfront.serving.api.errors import ApiError
from maskfront.serving.api.requests import prepare_request
from maskfront.serving.options import Options

_BODY_KEYS = {"prompt", "messages", "inputs"}


class Predictor:
    """Answers as the server does, in this process."""

    def __init__(self, loaded: LoadedRelease, served: ServedRecipe, device: str) -> None:
        self._loaded, self._served = loaded, served
        self._model = Model(loaded.model, device=device, dtype=loaded.release.dtype)

    def predict(self, data: Any, params: Mapping[str, Any] | None = None) -> list[str]:
        """One answer for each row: a text, a list of messages, a template's fields, or a request's prompt."""
        release = self._loaded.release
        options, prepared = Options(name=release.name), []
        for index, row in enumerate(_rows(data)):
            try:
                body = self._body(row, params or {})
                prepared.append(prepare_request(body, self._loaded, self._served, options, release.dtype))
            except ApiError as error:
                raise UserError(f"row {index}: {error}") from None
        if overrides := sorted({name for one in prepared for name in one.metadata["overrides"]}):
            warnings.warn(
                f"some answers are not confirmed. Not as in the sweep: {', '.join(overrides)}.", stacklevel=2
            )
        choices = [choice for one in prepared for choice in one.choices]
        decodes = self._model.generate_many(choice.request for choice in choices)
        return [
            Answer(self._loaded.model, choice.stop, choice.max_tokens).advance(decoded.ids, last=True)
            for choice, decoded in zip(choices, decodes, strict=True)
        ]

    def _body(self, row: Any, params: Mapping[str, Any]) -> Body:
        release = self._loaded.release
        if not isinstance(row, Mapping):
            row = {"prompt" if isinstance(row, str) else "messages": row}
        elif not row.keys() <= _BODY_KEYS:
            is_text = len(row) == 1 and not (release.prompt and row.keys() <= set(release.prompt.fields))
            row = {"prompt": next(iter(row.values()))} if is_text else {"inputs": row}
        try:
            raw = json.dumps({"model": release.name, **params, **row}, default=_as_plain)
        except TypeError as error:
            raise ApiError(400, str(error)) from None
        body = (ChatBody if "messages" in row else CompletionBody).read(raw.encode())
        if len(body.prompts()) > 1:
            raise ApiError(400, "it holds several prompts. Give each a row of its own.")
        return body


def _load_pyfunc(path: str, model_config: Mapping[str, Any] | None = None) -> Predictor:
    """MLflow's entry point. `model_config` may name a `point`, a copy of the `model`, and a `device`."""
    config, folder = model_config or {}, Path(path)
    release = read_release(folder / FILE_NAME, path)
    loaded = LoadedRelease(release, None, find_model(release.backbone, config.get("model")), folder.joinpath)
    point = config.get("point")
    served = loaded.find(
        Reference(release.name, _alias(), int(str(point)) if str(point).isdecimal() else point)
    )
    if served.point.verdict != "confirmed":
        warnings.warn(
            f"{loaded.name_of(served)} is not confirmed: it is {served.point.verdict}.", stacklevel=2
        )
    usual_device = "cpu" if release.environment.device == "cpu" else "auto"
    return Predictor(loaded, served, config.get("device") or usual_device)


def _alias() -> str | None:
    """The alias in the URI that `load_model` was given. MLflow passes on only a folder."""
    frame = inspect.currentframe()
    while frame and not (frame.f_code.co_name == "load_model" and "model_uri" in frame.f_locals):
        frame = frame.f_back
    uri = str(frame.f_locals["model_uri"]) if frame else ""
    return uri.rstrip("/").rpartition("@")[2] if uri.startswith("models:") and "@" in uri else None


def _rows(data: Any) -> list[Any]:
    if isinstance(data, pd.DataFrame):
        return data.to_dict("records")
    if isinstance(data, str | Mapping):
        return [data]
    rows = list(data)
    is_one_chat = bool(rows) and all(
        isinstance(row, Mapping) and {"role", "content"} <= row.keys() for row in rows
    )
    return [rows] if is_one_chat else rows


def _as_plain(value: Any) -> Any:
    if isinstance(value, np.ndarray | np.generic):
        return value.tolist()
    raise TypeError(f"a {type(value).__name__} is neither text nor a number.")
