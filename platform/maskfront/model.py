"""A backbone and an engine in this process, for notebooks and for `maskfront generate`. No Ray."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import TYPE_CHECKING, Any

from maskfront.backbones.description import Description, describe
from maskfront.backbones.tokenizer import Prompt
from maskfront.engine.admission import check_request
from maskfront.engine.request import Decoded, Request
from maskfront.fitting.store import file_named_by, find_part
from maskfront.methods import Method, Part
from maskfront.methods.recipe import RecipeLike, read_recipe

if TYPE_CHECKING:
    from maskfront.engine.engine import Engine


class Model:
    """The weights load on first use, so a bad request is refused before they do.

    >>> Model("tiny").generate("sudoku 1200000000000021", recipe="{rule: threshold}").text[:2]
    '12'
    """

    def __init__(self, name: str, *, device: str = "auto", dtype: str = "auto") -> None:
        self.description: Description = describe(name)
        self._device, self._dtype = device, dtype
        self._engine: Engine | None = None
        self._parts: dict[Any, Part | None] = {}

    @property
    def engine(self) -> "Engine":
        if self._engine is None:
            from maskfront.backbones.backbone import load_backbone
            from maskfront.engine.engine import Engine

            self._engine = Engine(load_backbone(self.description, device=self._device, dtype=self._dtype))
        return self._engine

    def request(
        self,
        prompt: Prompt | Sequence[int],
        recipe: RecipeLike | None = None,
        *,
        seed: int = 0,
        chat: bool | None = None,
    ) -> Request:
        """A checked request for a text, chat messages or token ids."""
        model = self.description
        parsed = read_recipe(recipe or {}, {"length": model.default_length})
        ids = [token for token in prompt if isinstance(token, int)]
        if isinstance(prompt, str) or len(ids) < len(prompt):
            ids = model.encode(prompt, chat=chat)  # type: ignore[arg-type]
        request = Request(
            ids, parsed, (seed,), self._part(parsed.rule), steering_part=self._part(parsed.steering)
        )
        check_request(model, request)
        return request

    def generate(
        self,
        prompt: Prompt | Sequence[int],
        recipe: RecipeLike | None = None,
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
        return self.engine.decode(requests)

    def _part(self, method: Method | None) -> Part | None:
        which = (method and method.needs.part, file_named_by(method))
        if which not in self._parts:
            self._parts[which] = find_part(method, self.description)
        return self._parts[which]
