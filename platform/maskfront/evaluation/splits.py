"""Divides a task's items into search, held-out and fitting items, which share no prompt."""

import warnings
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING

from maskfront.backbones.description import Description
from maskfront.errors import UserError
from maskfront.fingerprints import fingerprint, item_id
from maskfront.tasks import Item, Task

if TYPE_CHECKING:
    from maskfront.config.spec import Items

_SEARCH, _HOLDOUT = 200, 1000


@dataclass(frozen=True)
class Case:
    """An item as one model sees it."""

    id: str
    """A hash of the prompt, so that it does not depend on the order of the rows."""
    item: Item
    model: Description
    chat: bool
    position: int = 0
    """Among the task's items, in the order of its file."""

    @cached_property
    def prompt_ids(self) -> list[int]:
        return self.model.encode(self.item.prompt, chat=self.chat, prefill=self.item.prefill)

    @property
    def prompt_text(self) -> str:
        prompt = self.item.prompt
        text = (
            prompt if isinstance(prompt, str) else "\n\n".join(f"{m['role']}: {m['content']}" for m in prompt)
        )
        return f"{text}\n\nassistant: {self.item.prefill}" if self.item.prefill else text

    def check_fits(self, length: int) -> None:
        try:
            self.model.check_fits(self.prompt_ids, length)
        except UserError as error:
            raise UserError(
                f"{self.item.place or 'the item ' + repr(self.prompt_text[:40])}: {error}"
            ) from None


@dataclass(frozen=True)
class Splits:
    search: list[Case]
    holdout: list[Case]
    spare: list[Case]
    """Neither searched nor held out."""
    test: list[Case]
    """All that could be held out, in the order that the holdout takes them."""

    def for_fitting(self, count: int, length: int) -> list[Case]:
        """Spare items first. A part that is fitted on the search items makes its rule look too good there."""
        cases = [*self.spare, *self.search][:count]
        for case in cases:
            case.check_fits(length)
        return cases


def divide(task: Task, model: Description, sizes: "Items", seed: int) -> Splits:
    """The search takes from the front of one shuffled order, and the holdout from its back.

    So either can grow without disturbing the other. A training split, if there is one, feeds the search.
    """
    if model.tokenizer is None:
        raise UserError(
            f"model '{model.info.name}' ships no tokenizer, so it cannot run a task. Add its files."
        )
    chat = model.chats if task.chat is None else task.chat
    pools, seen = task.load(chat=chat, seed=seed), dict[str, Item]()
    test, train = (
        sorted(_distinct(pool, seen, model, chat), key=lambda case: fingerprint(seed, case.id))
        for pool in (pools.test, pools.train)
    )
    source = train or test
    _warn_of_dropped_messages(test)
    usual = len(train) or min(-(-len(test) // 3), len(test) - (sizes.holdout or 0))
    searched = max(1, min(_SEARCH, usual)) if sizes.search is None else sizes.search
    if searched > len(source):
        raise UserError(
            f"items.search: {searched} are wanted, but task '{task.name}' has {len(source)} distinct "
            "prompts to search on. Lower it, or add data."
        )
    rest = (test if train else test[searched:])[::-1]
    left = max(0, len(rest) - sizes.holdout_offset)
    if sizes.holdout_offset and not left:
        raise UserError(f"items.holdout_offset: only {len(rest)} items can be held out. Lower it.")
    held = min(_HOLDOUT, left) if sizes.holdout is None else sizes.holdout
    if held > left:
        raise UserError(
            f"items.holdout: {held} are wanted, but task '{task.name}' has {left} distinct prompts left "
            "to hold out. Lower it or `items.search`, or add data."
        )
    holdout = rest[sizes.holdout_offset :][:held]
    spare = train[searched:] if train else rest[sizes.holdout_offset + held :][::-1]
    return Splits(source[:searched], holdout, spare, rest)


def _warn_of_dropped_messages(cases: Sequence[Case]) -> None:
    """Some chat templates skip a system message or earlier turns. The first such prompt stands for all."""
    for case in cases:
        prompt, model = case.item.prompt, case.model
        if isinstance(prompt, str) or len(prompt) < 2 or not prompt[0]["content"]:
            continue
        with suppress(UserError):  # A template may refuse the rest alone. A faulty prompt is reported later.
            if model.encode(prompt[1:], chat=case.chat, prefill=case.item.prefill) == case.prompt_ids:
                warnings.warn(
                    f"the chat template of '{model.info.name}' leaves out the opening {prompt[0]['role']} "
                    "message, so the model never sees it. Put its text in the question, or remove it.",
                    stacklevel=3,
                )
        return


def _distinct(items: Sequence[Item], seen: dict[str, Item], model: Description, chat: bool) -> Iterable[Case]:
    """Drop repeated prompts, which would count twice in a test, or leak from the search into the holdout."""
    repeats: list[tuple[Item, Item]] = []
    for item in items:
        id_ = item_id(item.prompt, item.prefill)
        if id_ in seen:
            repeats.append((item, seen[id_]))
        else:
            seen[id_] = item
            yield Case(id_, item, model, chat, len(seen))
    if repeats:
        differing = [pair for pair in repeats if pair[0].reference != pair[1].reference]
        again, first = (differing or repeats)[0]
        warnings.warn(
            f"{len(repeats)} items repeat an earlier prompt and are left out, {len(differing)} of them with "
            f"another answer (such as {again.place or 'one'}, which repeats {first.place or 'another'}).",
            stacklevel=2,
        )
