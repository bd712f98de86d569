"""The bodies of OpenAI's two requests. A parameter is honoured, refused, or named in the reply as unused."""

from typing import Annotated, Any, ClassVar, Literal, Self

import pydantic
import pydantic_core

from maskfront.backbones.tokenizer import Prompt
from maskfront.config.settings import SettingError, explain
from maskfront.errors import suggest
from maskfront.serving.api.errors import ApiError

_NO_EFFECT: dict[str, tuple[Any, ...]] = {
    # OpenAI's.
    "annotations": ([],),
    "best_of": (1,),
    "echo": (False,),
    "frequency_penalty": (0,),
    "function_call": ("none", "auto"),
    "functions": ([],),
    "include_obfuscation": (False,),
    "logit_bias": ({},),
    "logprobs": (False,),
    "modalities": (["text"],),
    "parallel_tool_calls": (False, True),
    "presence_penalty": (0,),
    "reasoning_effort": ("none",),
    "response_format": ({"type": "text"},),
    "service_tier": ("auto", "default"),
    "store": (False,),
    "suffix": ("",),
    "tool_calls": ([],),
    "tool_choice": ("none", "auto"),
    "tools": ([],),
    "top_logprobs": (0,),
    "verbosity": ("medium",),
    # Those of vLLM, SGLang and llama.cpp.
    "add_generation_prompt": (True,),
    "bad_words": ([],),
    "chat_template_kwargs": ({},),
    "include_stop_str_in_output": (False,),
    "length_penalty": (1,),
    "max_tokens": (-1,),
    "min_p": (0,),
    "min_tokens": (0,),
    "priority": (0,),
    "reasoning_content": ("",),
    "repeat_penalty": (1,),
    "repetition_penalty": (1,),
    "skip_special_tokens": (True,),
    "spaces_between_special_tokens": (True,),
    "stop_token_ids": ([],),
    "top_k": (-1, 0),
    "typical_p": (1,),
    "use_beam_search": (False,),
}
"""What we cannot do, with the values that ask for none of it. Clients send those unasked."""
_LABELS = frozenset(
    {"metadata", "prompt_cache_key", "prompt_cache_retention", "request_id", "safety_identifier"}
)
"""For the caller's own records. They ask nothing of the answer."""


def _asks_nothing(key: str, value: Any) -> bool:
    # `logprobs: 0` asks for the chosen tokens', though it equals False.
    alike = (idle for idle in _NO_EFFECT.get(key, ()) if isinstance(idle, bool) == isinstance(value, bool))
    return value is None or key in _LABELS or value in alike


class _Strict(pydantic.BaseModel):
    model_config = pydantic.ConfigDict(strict=True, extra="forbid", allow_inf_nan=False)

    @pydantic.model_validator(mode="before")
    @classmethod
    def _without_what_asks_nothing(cls, data: Any) -> Any:
        if not isinstance(data, dict):
            return data
        return {key: value for key, value in data.items() if not _asks_nothing(key, value)}


class StreamOptions(_Strict):
    include_usage: bool = False
    continuous_usage_stats: bool = False
    """As in vLLM: every chunk has the usage so far."""


class Message(_Strict):
    role: Literal["system", "developer", "user", "assistant"]
    content: str
    name: str | None = None
    """A label for the speaker, which the model is not shown."""

    @pydantic.field_validator("content", mode="before")
    @classmethod
    def _joined(cls, value: Any) -> Any:
        if not isinstance(value, list):
            return value
        if not all(
            isinstance(p, dict) and p.get("type") == "text" and type(p.get("text")) is str for p in value
        ):
            raise ValueError("this model reads only parts of type `text`.")
        return "\n".join(part["text"] for part in value)


class Body(_Strict):
    is_chat: ClassVar[bool]

    model: str
    max_tokens: int | None = pydantic.Field(None, ge=1)
    stop: list[Annotated[str, pydantic.Field(min_length=1, max_length=256)]] = pydantic.Field(
        [], max_length=16
    )
    temperature: float | None = pydantic.Field(None, ge=0, le=2)
    top_p: float | None = pydantic.Field(None, ge=0, le=1)
    seed: int | None = pydantic.Field(None, ge=-(2**63), lt=2**64)
    n: int = pydantic.Field(1, ge=1)
    stream: bool = False
    stream_options: StreamOptions | None = None
    user: str | None = None
    """A label, as those of `_LABELS` are."""
    ignore_eos: bool = False
    """For load generators: the end-of-text token is never proposed, so the answer runs to `max_tokens`."""
    top_k: int | None = pydantic.Field(None, ge=1)
    min_p: float | None = pydantic.Field(None, ge=0, le=1)
    """These two are taken only by a recipe that does not sample, where they change nothing."""

    max_latency_ms: float | None = pydantic.Field(None, gt=0)
    attributes: dict[str, str] | None = pydantic.Field(None, min_length=1)
    chat: bool | None = None
    """Whether the chat template is applied. By default as in the sweep."""
    apply_prompt: bool | None = None
    """Whether the task's prompt template is applied. By default as the version was published."""
    inputs: dict[str, Any] | None = pydantic.Field(None, min_length=1)
    """Values for the template's fields."""
    canvas: bool = False
    """Also stream the whole canvas after each step, beside the text."""

    @classmethod
    def read(cls, raw: bytes) -> Self:
        try:
            data = pydantic_core.from_json(raw, allow_inf_nan=False)
        except ValueError as error:
            raise ApiError(400, f"the body is not valid JSON: {error}.", "invalid_json") from None
        try:
            return cls.model_validate(data)
        except pydantic.ValidationError as error:
            raise cls._refusal(error) from None

    def prompts(self) -> list[tuple[Prompt | list[int], str]]:
        """Each with the start of its reply."""
        raise NotImplementedError

    @property
    def unused(self) -> list[str]:
        """The parameters that were offered to the model and that it cannot take up."""
        return []

    @pydantic.field_validator("inputs")
    @classmethod
    def _texts_or_numbers(cls, inputs: dict[str, Any]) -> dict[str, Any]:
        for name, value in inputs.items():
            if type(value) not in (str, int, float):
                raise SettingError("should be a text or a number.", name)
        return inputs

    @pydantic.field_validator("stop", mode="before")
    @classmethod
    def _as_list(cls, value: Any) -> Any:
        return [value] if isinstance(value, str) else value

    @pydantic.model_validator(mode="after")
    def _streams_if_it_must(self) -> Self:
        wants_usage = self.stream_options and any(dict(self.stream_options).values())
        for key, is_asked in (("stream_options", wants_usage), ("canvas", self.canvas)):
            if is_asked and not self.stream:
                raise ApiError(400, f"`{key}` needs `stream: true`.", "invalid_value", key)
        return self

    @pydantic.model_validator(mode="after")
    def _has_a_prompt(self) -> Self:
        key = "messages" if self.is_chat else "prompt"
        if self.inputs and self.apply_prompt is False:
            raise ApiError(400, "`inputs` cannot go with `apply_prompt: false`.", "invalid_value", "inputs")
        if not (self.inputs or getattr(self, key)):
            message = f"{key}: this key is required, with at least 1 item. Add it."
            raise ApiError(400, message, "missing_required_parameter", key)
        return self

    @classmethod
    def _refusal(cls, error: pydantic.ValidationError) -> ApiError:
        message, path = explain(error)
        param, kind = ".".join(map(str, path))[:100], error.errors()[0]["type"]
        if kind != "extra_forbidden":
            code = "missing_required_parameter" if kind == "missing" else "invalid_value"
            return ApiError(400, f"{param or 'the body'}: {message}", code, param or None)
        hint = "" if path[-1] in _NO_EFFECT or len(path) > 1 else suggest(param, cls.model_fields)
        mend = hint if hint.startswith("Did") else "Leave it out."
        return ApiError(400, f"this server cannot honour `{param}`. {mend}", "unsupported_parameter", param)


class CompletionBody(Body):
    is_chat = False

    prompt: list[Any] = []

    def prompts(self) -> list[tuple[Prompt | list[int], str]]:
        return [(prompt, "") for prompt in self.prompt] or [([], "")]

    @pydantic.field_validator("prompt", mode="before")
    @classmethod
    def _as_several(cls, value: Any) -> Any:
        def is_one(prompt: Any) -> bool:
            is_ids = isinstance(prompt, list) and bool(prompt) and all(type(id_) is int for id_ in prompt)
            return is_ids or isinstance(prompt, str)

        if is_one(value):
            return [value]
        if isinstance(value, list) and value and all(map(is_one, value)):
            return value
        raise ValueError("should be a text, a list of token ids, or a list of either.")


class ChatBody(Body):
    is_chat = True

    messages: list[Message] = []
    max_completion_tokens: int | None = pydantic.Field(None, ge=1)
    continue_final_message: bool = False
    """As in vLLM: the last message is the start of the reply."""
    tools: list[dict[str, Any]] | None = None
    functions: list[dict[str, Any]] | None = None
    """The model is shown neither, and answers in text. A `tool_choice` that demands a call is refused."""

    @property
    def unused(self) -> list[str]:
        return [key for key in ("tools", "functions") if getattr(self, key)]

    def prompts(self) -> list[tuple[Prompt | list[int], str]]:
        messages = [
            {"role": "system" if message.role == "developer" else message.role, "content": message.content}
            for message in self.messages
        ]
        return [(messages[:-1], messages[-1]["content"]) if self.continue_final_message else (messages, "")]

    @pydantic.model_validator(mode="after")
    def _is_consistent(self) -> Self:
        if len({self.max_tokens, self.max_completion_tokens} - {None}) > 1:
            raise ApiError(
                400, "give `max_tokens` or `max_completion_tokens`.", "invalid_value", "max_tokens"
            )
        self.max_tokens = self.max_tokens or self.max_completion_tokens
        if self.continue_final_message and (
            len(self.messages) < (1 if self.inputs else 2) or self.messages[-1].role != "assistant"
        ):
            message = "`continue_final_message` needs a prompt, and then a message of the assistant."
            raise ApiError(400, message, "invalid_value", "continue_final_message")
        return self
