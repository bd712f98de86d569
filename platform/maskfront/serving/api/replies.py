"""Builds replies in the shapes of OpenAI's API, whole or as chunks. Our own fields are under `maskfront`."""

import time
import uuid
from collections.abc import Iterator
from typing import Any

from maskfront.registry.loaded_release import LoadedRelease, ServedRecipe
from maskfront.serving.api.bodies import Body, StreamOptions
from maskfront.serving.api.requests import PreparedRequest
from maskfront.serving.worker import OutputDelta

Json = dict[str, Any]
_PROMPT_KEYS = ("name", "system", "template", "shots", "stop")
"""Of a task's settings, those that a client needs to ask as the sweep did."""


class Reply:
    def __init__(self, body: Body, request: PreparedRequest) -> None:
        self._is_chat, self.request = body.is_chat, request
        options = body.stream_options or StreamOptions()
        self._wants_running_usage = options.continuous_usage_stats
        self._wants_usage = options.include_usage
        self._head = {
            "id": f"{'chatcmpl' if body.is_chat else 'cmpl'}-{uuid.uuid4().hex}",
            "created": int(time.time()),
            "model": body.model,
            "system_fingerprint": request.metadata["name"],
        }
        self._opened: set[int] = set()
        self._tokens: dict[int, int] = {}
        self.final_deltas: dict[int, OutputDelta] = {}
        """The last delta of each choice that has finished."""

    @property
    def is_complete(self) -> bool:
        return len(self.final_deltas) == len(self.request.choices)

    def add(self, index: int, delta: OutputDelta) -> None:
        self._tokens[index] = delta.tokens
        if delta.finish:
            self.final_deltas[index] = delta

    def whole(self) -> Json:
        choices = [
            self._choice(
                index, delta.finish, delta.text, message={"role": "assistant", "content": delta.text}
            )
            for index, delta in sorted(self.final_deltas.items())
        ]
        kind = "chat.completion" if self._is_chat else "text_completion"
        return {**self._head, "object": kind, "choices": choices, "usage": self._usage(), **self._metadata()}

    def chunks(self, index: int, delta: OutputDelta) -> Iterator[Json]:
        """Yield the chunks of an added delta. The first and the last name the recipe."""
        message = {"content": delta.text} | ({} if index in self._opened else {"role": "assistant"})
        extra = self._metadata() if self.is_complete or not self._opened else {}
        self._opened.add(index)
        choice = self._choice(index, delta.finish, delta.text, delta=message)
        if delta.canvas is not None:
            choice["canvas"] = {"tokens": delta.canvas, "settled": delta.settled, "step": delta.steps}
        head = {**self._head, "object": "chat.completion.chunk" if self._is_chat else "text_completion"}
        usage: Json = {"usage": None} if self._wants_usage else {}
        if self._wants_running_usage:
            usage = {"usage": self._usage()}
        yield {**head, "choices": [choice], **usage, **extra}
        if self.is_complete and self._wants_usage:
            yield {**head, "choices": [], "usage": self._usage(), **extra}

    def _choice(self, index: int, finish: str | None, text: str, **in_a_chat: Json) -> Json:
        content = in_a_chat if self._is_chat else {"text": text}
        return {"index": index, **content, "logprobs": None, "finish_reason": finish}

    def _usage(self) -> Json:
        asked = self.request.prompt_tokens
        answered = sum(self._tokens.values())
        return {"prompt_tokens": asked, "completion_tokens": answered, "total_tokens": asked + answered}

    def _metadata(self) -> Json:
        final_deltas = self.final_deltas.values()
        work = {
            "steps": sum(delta.steps for delta in final_deltas),
            "passes": sum(delta.passes for delta in final_deltas),
            "decode_ms": round(1000 * max((delta.seconds for delta in final_deltas), default=0), 2),
        }
        return {"maskfront": self.request.metadata | (work if self.is_complete else {})}


def model_card(name: str, loaded: LoadedRelease, served: ServedRecipe, created: int, limits: Json) -> Json:
    release = loaded.release
    extra = {
        **_point(loaded, served),
        "version": loaded.version and loaded.version.number,
        "backbone": release.backbone.identity,
        "dtype": release.dtype,
        "chat": release.chat,
        "task": {key: value for key, value in release.environment.task.items() if key in _PROMPT_KEYS},
        "prompt": release.prompt and release.prompt.model_dump() | {"fields": release.prompt.fields},
        "apply_prompt": release.apply_prompt,
        "example": release.example,
        "holdout": release.holdout and release.holdout.model_dump(),
        "front": [_point(loaded, other) for other in loaded.recipes.values()],
        "limits": limits,
    }
    return {"id": name, "object": "model", "created": created, "owned_by": "maskfront", "maskfront": extra}


def _point(loaded: LoadedRelease, served: ServedRecipe) -> Json:
    point, roles, steering = served.point, loaded.release.named_points, served.recipe.steering
    return {
        "name": loaded.name_of(served),
        "roles": [role for role, trial in roles.items() if trial == point.trial],
        "confirmed": point.verdict == "confirmed",
        "margin": loaded.release.holdout and loaded.release.holdout.margin,
        "attributes": steering and steering.attributes,
        **point.model_dump(include={"trial", "recipe", "label", "quality", "latency_s", "verdict"}),
    }
