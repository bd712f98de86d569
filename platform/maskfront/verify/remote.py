"""Asks an OpenAI-compatible server for the held-out items' outputs."""

import json
from collections.abc import Mapping
from contextlib import suppress
from statistics import fmean
from typing import Any
from urllib.parse import quote

from maskfront.errors import UserError
from maskfront.methods import Recipe
from maskfront.progress import progress
from maskfront.records.front import Point
from maskfront.registry.result import PublishedResult, SweepResult
from maskfront.tasks import Item
from maskfront.verify.client import Endpoint, Refused
from maskfront.verify.protocol import Protocol, Texts
from maskfront.verify.runs import Prepared, Run

Json = dict[str, Any]
_CHAT, _COMPLETIONS = "chat/completions", "completions"


class RemoteRunner:
    """maskfront's server runs each point by name. Any other runs the one recipe that it was started with."""

    def __init__(
        self, result: SweepResult, protocol: Protocol, endpoint: Endpoint, model: str | None
    ) -> None:
        self._result, self._protocol, self._endpoint, self._given = result, protocol, endpoint, model
        self._cards = _list_models(endpoint, is_needed=model is None)
        self._own_cards = [
            card["maskfront"] for card in self._cards if isinstance(card.get("maskfront"), dict)
        ]

    @property
    def runs_the_baseline(self) -> bool:
        return bool(self._own_cards) and self._given is None

    def model_for(self, point: Point) -> str:
        """What the requests for a point give as their `model`."""
        if self._given is not None:
            return self._given
        if self._own_cards:
            return self._served_name(point)
        if len(self._cards) != 1:
            listed = self._endpoint.quoted(", ".join(str(card.get("id")) for card in self._cards))
            raise UserError(f"{self._endpoint.url} lists {len(self._cards)} models ({listed}). Give --model.")
        return str(self._cards[0].get("id"))

    def prepare(self, point: Point) -> Prepared:
        model, recipe = self.model_for(point), self._result.recipe(point)
        samples, items = self._protocol.samples_of(recipe), self._protocol.items
        # Our server seeds choice i as the sweep's repeat i. Not every other server takes `n`.
        ids = [id_ for id_ in items for _ in range(1 if self._own_cards else samples)]
        request = self._own_request if self._own_cards else self._foreign_request
        requests = [request(items[id_], recipe, model) for id_ in ids]
        choices = samples if self._own_cards else 1

        def run() -> Run:
            with progress(point.label, len(requests)) as advance:

                def read(index: int, reply: Any) -> tuple[list[str], float | None]:
                    advance("")
                    return self._texts_in(reply, choices, items[ids[index]]), _passes_in(reply, choices)

                replies = self._endpoint.post_all(requests, read)
            texts: Texts = {}
            for id_, (found, _) in zip(ids, replies, strict=True):
                texts.setdefault(id_, []).extend(found)
            passes = [count for _, count in replies]
            return Run(texts, None if None in passes else fmean(passes))

        return run

    def _served_name(self, point: Point) -> str:
        """A version by its own name, even if no alias is on it. Otherwise the same recipe under any name."""
        served = [one for card in self._own_cards for one in card.get("front", ())]
        if isinstance(self._result, PublishedResult):
            with suppress(Refused):
                name = quote(self._result.name_of(point), safe="@:")
                served.insert(0, self._endpoint.get(f"models/{name}")["maskfront"])
        for one in served:
            if _without_parts(one["recipe"]) == _without_parts(point.recipe):
                return str(one["name"])
        raise UserError(
            f"{self._endpoint.url} does not serve trial {point.trial} of {self._result.source}, "
            f"{point.label}. Serve that, or name what to ask for with --model."
        )

    def _own_request(self, item: Item, recipe: Recipe, model: str) -> tuple[str, Json]:
        protocol = self._protocol
        body = {"model": model, **_conversation(item), "chat": protocol.chat, "seed": protocol.seed}
        if any("apply_prompt" in card for card in self._own_cards):
            body["apply_prompt"] = False  # The item's prompt is the finished one.
        return _CHAT, body | {"n": protocol.samples_of(recipe)}

    def _foreign_request(self, item: Item, recipe: Recipe, model: str) -> tuple[str, Json]:
        """It has no seed, which SGLang and vLLM refuse for a diffusion model."""
        body: Json = {"model": model, "max_tokens": recipe.length, "temperature": recipe.temperature}
        if recipe.top_p < 1:
            body["top_p"] = recipe.top_p
        if not self._protocol.chat:
            text = "\n\n".join(message["content"] for message in _messages(item))
            return _COMPLETIONS, body | {"prompt": text + item.prefill}
        if item.prefill:
            body["add_generation_prompt"] = False  # vLLM adds one by default, and then refuses to continue.
        return _CHAT, body | _conversation(item)

    def _texts_in(self, reply: Any, count: int, item: Item) -> list[str]:
        try:
            choices = reply["choices"]
            texts = [
                (one["message"]["content"] if "message" in one else one["text"]) or "" for one in choices
            ]
        except (LookupError, TypeError):
            texts = []
        if len(texts) != count or not all(isinstance(text, str) for text in texts):
            said = self._endpoint.quoted(json.dumps(reply))
            raise UserError(f"{self._endpoint.url} sent no completion, but {said}. Check --endpoint.")
        if self._own_cards or not self._protocol.chat:
            return texts
        return [text.removeprefix(item.prefill) for text in texts]  # Some servers repeat it.


def _list_models(endpoint: Endpoint, is_needed: bool) -> list[Json]:
    try:
        listed = endpoint.get("models")
    except Refused as error:
        if is_needed or error.status in (401, 403):
            raise
        return []
    cards = listed.get("data") if isinstance(listed, dict) else None
    return [card for card in cards if isinstance(card, dict)] if isinstance(cards, list) else []


def _messages(item: Item) -> list[Json]:
    prompt = item.prompt
    return [{"role": "user", "content": prompt}] if isinstance(prompt, str) else [dict(one) for one in prompt]


def _conversation(item: Item) -> Json:
    if not item.prefill:
        return {"messages": _messages(item)}
    started = {"role": "assistant", "content": item.prefill}
    return {"messages": [*_messages(item), started], "continue_final_message": True}


def _passes_in(reply: Json, choices: int) -> float | None:
    extra = reply.get("maskfront")
    return extra["passes"] / choices if isinstance(extra, dict) and "passes" in extra else None


def _without_parts(recipe: Mapping[str, Any]) -> Json:
    """A folder's recipe may name a part's file, which a release's never does."""
    return {
        key: {name: one for name, one in value.items() if name != "part"}
        if isinstance(value, dict)
        else value
        for key, value in recipe.items()
    }
