"""Turns nested settings into the flat parameters of an MLflow run or a table."""

import re
from collections.abc import Mapping
from typing import Any


def flatten(values: Mapping[str, Any], prefix: str = "") -> dict[str, Any]:
    """Flatten to dotted keys: `{rule: {name: x, tau: 1}}` becomes `{rule: x, rule.tau: 1}`."""
    flat: dict[str, Any] = {}
    for key, value in values.items():
        if isinstance(value, Mapping):
            flat |= flatten(value, f"{prefix}{key}.")
        else:
            flat[prefix.rstrip(".") if key == "name" and prefix else f"{prefix}{key}"] = value
    return flat


def as_params(values: Mapping[str, Any]) -> dict[str, str]:
    """Convert flat values to parameters as MLflow stores them."""
    return {valid_name(name): str(value)[:500] for name, value in values.items()}


def valid_name(name: str) -> str:
    return re.sub(r"[^\w.\- ]", "_", name.replace("@", "_at_"))
