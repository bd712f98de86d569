"""Answers in the shapes of OpenAI's API, whole or as chunks. What is ours stands under `maskfront`."""

import time
import uuid
from collections.abc import Iterator
from typing import Any

from maskfront.registry.loaded_release import LoadedRelease, ServedRecipe
from maskfront.serving.api.bodies import Body
from maskfront.serving.api.requests import PreparedRequest
from maskfront.serving.worker import OutputDelta

Json = dict[str, Any]
_PROMPT_KEYS = ("name", "template", "shots", "stop")
"""Of a task's settings, those that a client needs to ask as the sweep did."""


class Reply:
    def __init__(self, body: Body, commission: PreparedRequest) -> None:
        self._is_chat, self.commission = body.is_chat, commission
        self._wants_usage = bool(body.stream_options and body.stream_options.include_usage)
        self._head = {
            "id": f"{'chatcmpl' if body.is_chat else 'cmpl'}-{uuid.uuid4().hex}",
            "created": int(time.time()),
            "model": body.model,
            "system_fingerprint": commission.facts["name"],
        }
        self._opened: set[int] = set()
        self.ends: dict[int, OutputDelta] = {}
        """The last piece of each choice that has finished."""

    @property
    def is_complete(self) -> bool:
        return len(self.ends) == len(self.commission.orders)

    def take(self, index: int, piece: OutputDelta) -> None:
        if piece.finish:
            self.ends[index] = piece

    def whole(self) -> Json:
        choices = [
            self._choice(
                index, piece.finish, piece.text, message={"role": "assistant", "content": piece.text}
            )
            for index, piece in sorted(self.ends.items())
        ]
        kind = "chat.completion" if self._is_chat else "text_completion"
        return {**self._head, "object": kind, "choices": choices, "usage": self._usage(), **self._facts()}

    def chunks(self, index: int, piece: OutputDelta) -> Iterator[Json]:
        """For a piece that has been taken. The first chunk and the last say what the recipe is."""
        delta = {"content": piece.text} | ({} if index in self._opened else {"role": "assistant"})
        ours = self._facts() if self.is_complete or not self._opened else {}
        self._opened.add(index)
        choice = self._choice(index, piece.finish, piece.text, delta=delta)
        if piece.canvas is not None:
            choice["canvas"] = {"tokens": piece.canvas, "settled": piece.settled, "step": piece.steps}
        head = {**self._head, "object": "chat.completion.chunk" if self._is_chat else "text_completion"}
        yield {**head, "choices": [choice], **({"usage": None} if self._wants_usage else {}), **ours}
        if self.is_complete and self._wants_usage:
            yield {**head, "choices": [], "usage": self._usage(), **ours}

    def _choice(self, index: int, finish: str | None, text: str, **in_a_chat: Json) -> Json:
        content = in_a_chat if self._is_chat else {"text": text}
        return {"index": index, **content, "logprobs": None, "finish_reason": finish}

    def _usage(self) -> Json:
        asked, answered = self.commission.prompt_tokens, sum(piece.tokens for piece in self.ends.values())
        return {"prompt_tokens": asked, "completion_tokens": answered, "total_tokens": asked + answered}

    def _facts(self) -> Json:
        ends = self.ends.values()
        work = {
            "steps": sum(piece.steps for piece in ends),
            "passes": sum(piece.passes for piece in ends),
            "decode_ms": round(1000 * max((piece.seconds for piece in ends), default=0), 2),
        }
        return {"maskfront": self.commission.facts | (work if self.is_complete else {})}


def model_card(name: str, edition: LoadedRelease, offer: ServedRecipe, created: int, limits: Json) -> Json:
    release = edition.release
    ours = {
        **_point(edition, offer),
        "version": edition.version and edition.version.number,
        "backbone": release.backbone.identity,
        "dtype": release.dtype,
        "chat": release.chat,
        "task": {key: value for key, value in release.environment.task.items() if key in _PROMPT_KEYS},
        "example": release.example,
        "holdout": release.holdout and release.holdout.model_dump(),
        "front": [_point(edition, other) for other in edition.offers.values()],
        "limits": limits,
    }
    return {"id": name, "object": "model", "created": created, "owned_by": "maskfront", "maskfront": ours}


def _point(edition: LoadedRelease, offer: ServedRecipe) -> Json:
    point, roles, steering = offer.point, edition.release.named_points, offer.recipe.steering
    return {
        "name": edition.name_of(offer),
        "roles": [role for role, trial in roles.items() if trial == point.trial],
        "confirmed": point.verdict == "confirmed",
        "attributes": steering and steering.attributes,
        **point.model_dump(include={"trial", "recipe", "label", "quality", "latency_s", "verdict"}),
    }
