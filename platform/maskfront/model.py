"""A backbone and an engine in this process, for notebooks and for `maskfront generate`. No Ray."""

import warnings
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from maskfront.backbones.description import Description, describe
from maskfront.backbones.tokenizer import Prompt
from maskfront.engine.admission import check_request
from maskfront.engine.request import Decoded, Request
from maskfront.fitting.store import file_named_by, find_part
from maskfront.methods import Method, Part, Recipe
from maskfront.methods.recipe import RecipeLike, authors_recipe, read_recipe

if TYPE_CHECKING:
    from maskfront.engine.engine import Engine


@dataclass(frozen=True)
class Preset:
    """A recipe with its parts and, if it is a published one, the conditions that it was measured under."""

    recipe: Recipe
    part: Part | None = None
    steering_part: Part | None = None
    chat: bool | None = None
    dtype: str = "auto"


class Model:
    """The weights load on first use, so a bad request is refused before they do.

    >>> Model("tiny").generate("sudoku 1200000000000021", recipe="{rule: threshold}").text[:2]
    '12'
    """

    def __init__(
        self,
        name: str | Description,
        *,
        device: str = "auto",
        dtype: str = "auto",
        usual: Preset | None = None,
        presets: Callable[[str, Description], Preset | None] = lambda name, model: None,
    ) -> None:
        """`usual` is for requests without a recipe. `presets` looks up a recipe's name, once for each."""
        self.description: Description = describe(name) if isinstance(name, str) else name
        self._device, self._dtype = device, dtype
        self._usual, self._look_up, self._presets = usual, presets, dict[str, Preset]()
        self._engine: Engine | None = None
        self._parts: dict[Any, Part | None] = {}

    @property
    def engine(self) -> "Engine":
        if self._engine is None:
            from maskfront.backbones.backbone import load_backbone
            from maskfront.engine.engine import Engine

            measured = next(iter([self._usual] if self._usual else self._presets.values()), None)
            dtype = measured.dtype if measured and self._dtype == "auto" else self._dtype
            self._engine = Engine(load_backbone(self.description, device=self._device, dtype=dtype))
        return self._engine

    def preset(self, recipe: RecipeLike | Preset | None = None, origin: str = "recipe") -> Preset:
        """A recipe in any of its forms, read and with its parts. `origin` is what errors call it."""
        if isinstance(recipe, Preset):
            return recipe
        if recipe is None and self._usual:
            return self._usual
        if isinstance(recipe, str) and (
            found := self._presets.get(recipe) or self._look_up(recipe, self.description)
        ):
            return self._presets.setdefault(recipe, found)
        defaults = {"length": self.description.default_length, **authors_recipe(self.description)}
        parsed = read_recipe(recipe or {}, defaults, origin)
        chat = self._usual.chat if self._usual else None
        preset = Preset(parsed, self._part(parsed.rule), self._part(parsed.steering), chat)
        for note in parsed.legacy_notes(preset.part, preset.steering_part):
            warnings.warn(note, stacklevel=2)
        if parsed.suffix and parsed.block_size == parsed.length:
            warnings.warn("`suffix` does nothing, as no mask follows the block. Set `block`.", stacklevel=2)
        return preset

    def request(
        self,
        prompt: Prompt | Sequence[int],
        recipe: RecipeLike | Preset | None = None,
        *,
        seed: int = 0,
        chat: bool | None = None,
    ) -> Request:
        """A checked request for a text, chat messages or token ids."""
        model, preset = self.description, self.preset(recipe)
        ids = [token for token in prompt if isinstance(token, int)]
        if isinstance(prompt, str) or len(ids) < len(prompt):
            ids = model.encode(prompt, chat=preset.chat if chat is None else chat)  # type: ignore[arg-type]
        request = Request(ids, preset.recipe, (seed,), preset.part, steering_part=preset.steering_part)
        check_request(model, request)
        return request

    def generate(
        self,
        prompt: Prompt | Sequence[int],
        recipe: RecipeLike | Preset | None = None,
        *,
        seed: int = 0,
        chat: bool | None = None,
        on_step: Callable[[list[int]], None] = lambda ids: None,
    ) -> Decoded:
        """Decode one prompt. `on_step` sees the generated positions, masks included, after every step."""
        request = self.request(prompt, recipe, seed=seed, chat=chat)
        return self.engine.watch(request, on_step)

    def generate_many(self, requests: Iterable[Request]) -> Iterator[Decoded]:
        """Decode requests of any prompts and recipes in shared batches. Results come in order."""
        return self.engine.decode(requests, only_what_pays=True)

    def _part(self, method: Method | None) -> Part | None:
        which = (method and method.needs.part, file_named_by(method))
        if which not in self._parts:
            self._parts[which] = find_part(method, self.description)
        return self._parts[which]
