"""The base class of the serving engines that recipes are exported to."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, ClassVar

from maskfront import plugins
from maskfront.backbones.description import Description
from maskfront.backbones.info import BackboneInfo


class NotExportable(Exception):
    """The engine cannot decode as the recipe says. The message is a clause that says why."""


class RecipeKeys:
    """A recipe's values by path, such as `rule.tau`. A key that no translation takes is refused."""

    def __init__(self, recipe: Mapping[str, Any]) -> None:
        self.rule: str = recipe["rule"]["name"]
        self._left = {key: value for key, value in recipe.items() if key != "rule"}
        self._left |= {f"rule.{key}": value for key, value in recipe["rule"].items() if key != "name"}

    def take(self, key: str, default: Any = None) -> Any:
        return self._left.pop(key, default)

    def peek(self, key: str) -> Any:
        return self._left[key]

    def require(self, key: str, only: Any) -> None:
        """Take a key that the engine has at one value. It may be absent."""
        given = self.take(key, only)
        if given != only:
            raise NotExportable(f"its `{key}` is always {only}, not {given}")

    def check_all_taken(self) -> None:
        if self._left:
            raise NotExportable(f"it has no setting for `{next(iter(self._left))}`")


@dataclass
class Translation:
    """A recipe in an engine's terms."""

    config: dict[str, Any]
    algorithm: str = ""
    request: dict[str, Any] = field(default_factory=dict)
    """What each request has to carry, in OpenAI's terms."""
    notes: list[str] = field(default_factory=list)
    """Where the engine still differs from what was measured, in sentences."""


@dataclass(frozen=True)
class Served:
    """What a launch needs to know besides the recipe."""

    model: str
    """A hub id or a folder."""
    revision: str | None
    dtype: str | None
    """None leaves it to the engine."""
    concurrency: int | None = None
    """The requests in flight under the sweep's `load`, if it had one."""


@dataclass(frozen=True)
class Launch:
    command: list[str]
    """It runs in the folder that holds `files`."""
    files: dict[str, str]
    """The text of each config file, by name."""
    port: int
    """The engine's default."""


class Target:
    """A serving engine at one version."""

    title: ClassVar[str]
    version: ClassVar[str]
    families: ClassVar[tuple[str, ...]]

    def __str__(self) -> str:
        return f"{self.title} {self.version}"

    def settings(self, keys: RecipeKeys, block: int, model: BackboneInfo) -> Translation:
        """Take the keys that the engine has settings for, or raise `NotExportable`."""
        raise NotImplementedError

    def launch(self, translation: Translation, served: Served) -> Launch:
        raise NotImplementedError

    def model_objection(self, model: Description) -> str | None:
        """Why no recipe can be exported for this model, if none can."""
        info = model.info
        if info.family not in self.families:
            return (
                f"{self} does not run '{info.name}' ({info.family}) as a diffusion model, only the families "
                f"{', '.join(self.families)}."
            )
        if model.checkpoint.adapter:
            return (
                f"'{info.name}' has a LoRA adapter, which an export to {self} cannot carry. Merge it into "
                "the weights, and sweep those."
            )
        return None

    def translate(self, recipe: Mapping[str, Any], model: BackboneInfo) -> Translation:
        """Translate the data of a resolved recipe, or raise `NotExportable`."""
        keys = RecipeKeys(recipe)
        translation = self.settings(keys, keys.take("block"), model)
        translation.request = {"max_tokens": keys.take("length"), **translation.request}
        keys.require("cache", "none")
        keys.take("stop_at_eos")  # The text ends at the first end token either way.
        if keys.take("speculate"):
            translation.notes.append("`speculate` is dropped. It changes the speed, and never the output.")
        keys.check_all_taken()
        return translation

    def objection(self, recipe: Mapping[str, Any], model: BackboneInfo) -> str | None:
        """Why the data of a resolved recipe cannot be exported, if it cannot."""
        try:
            self.translate(recipe, model)
        except NotExportable as reason:
            return f"{self} cannot run this recipe: {reason}."
        return None


def load_target(name: str) -> Target:
    return plugins.load("targets", name)()
