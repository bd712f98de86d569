"""A recorded recipe, read as plain data. The methods that it names need not be installed."""

from collections.abc import Mapping
from typing import Any


def method_names(recipe: Mapping[str, Any]) -> str:
    return " + ".join(part["name"] for part in recipe.values() if isinstance(part, Mapping))


def rule_name(recipe: Mapping[str, Any]) -> str:
    return recipe["rule"]["name"]


def steering_name(recipe: Mapping[str, Any]) -> str:
    steering = recipe.get("steering", {"name": "unsteered"})
    return ", ".join(str(steering[key]) for key in ("name", "schedule") if key in steering)


def parameters(recipe: Mapping[str, Any], owner: str = "") -> dict[str, Any]:
    """`{rule: {name: x, tau: 1}}` as `{rule: x, x.tau: 1}`: the `tau` of two methods are two parameters."""
    flat: dict[str, Any] = {}
    for key, value in recipe.items():
        if key == "attributes" and isinstance(value, Mapping):  # One of them may be called `name`.
            flat |= {f"{owner}{key}.{attribute}": target for attribute, target in value.items()}
        elif isinstance(value, Mapping) and "name" in value:
            own = {name: setting for name, setting in value.items() if name != "name"}
            flat |= {owner + key: value["name"], **parameters(own, f"{owner}{value['name']}.")}
        else:
            flat[owner + key] = value
    return flat
