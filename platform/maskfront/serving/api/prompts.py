"""Applies the scored prompt template to a request, and says whether a prompt is one that was scored."""

from dataclasses import dataclass
from typing import Any

from maskfront.backbones.tokenizer import Prompt
from maskfront.errors import suggest
from maskfront.registry.loaded_release import LoadedRelease
from maskfront.serving.api.bodies import Body
from maskfront.serving.api.errors import ApiError
from maskfront.tasks import PromptTemplate

Asked = tuple[Prompt | list[int], str]
"""A prompt, or its token ids, and the start of its reply."""


@dataclass(frozen=True)
class Prompts:
    asked: list[Asked]
    stop: list[str]


def prompts_of(body: Body, loaded: LoadedRelease) -> Prompts:
    """The request's prompts and stop strings, with the task's added if its template is to be applied."""
    release = loaded.release
    applies = body.apply_prompt
    if applies is None:
        applies = release.apply_prompt or body.inputs is not None
    if not applies:
        return Prompts(body.prompts(), body.stop)
    if release.prompt is None:
        param = "apply_prompt" if body.apply_prompt else "inputs"
        message = f"{loaded} holds no prompt template, so it takes no `{param}`. Send the whole prompt."
        raise ApiError(400, message, "unsupported_parameter", param)
    inputs = {name: str(value) for name, value in (body.inputs or {}).items()}
    asked = [_applied(release.prompt, prompt, prefill, inputs) for prompt, prefill in body.prompts()]
    return Prompts(asked, [*release.prompt.stop, *body.stop])


def is_as_scored(loaded: LoadedRelease, prompt: Prompt | list[int], prefill: str) -> bool:
    """False if the prompt cannot have come from the task's template."""
    template, given = loaded.release.prompt, _text_or_messages(prompt)
    if template and given is not None:
        return template.can_give(given, prefill, chat=loaded.release.chat)
    template = template or loaded.partial_template
    if template is None:
        return True
    if given is None:
        tokenizer, ids = loaded.model.tokenizer, [id_ for id_ in prompt if isinstance(id_, int)]
        return template.appears_in(tokenizer.decode(ids) if tokenizer else "")
    texts = [given] if isinstance(given, str) else [message["content"] for message in given]
    return template.appears_in("\n\n".join(texts) + prefill)


def _applied(
    template: PromptTemplate, prompt: Prompt | list[int], prefill: str, inputs: dict[str, str]
) -> Asked:
    given, fields = _text_or_messages(prompt), template.fields
    if given is None:
        message = "the template cannot be applied to token ids. Send text, or `apply_prompt: false`."
        raise ApiError(400, message, "invalid_value", "prompt")
    if unknown := [name[:100] for name in inputs if name not in fields]:
        raise _bad_inputs(f"the template has no field '{unknown[0]}'. {suggest(unknown[0], fields)}")
    earlier = [] if isinstance(given, str) else list(given)
    text = given if isinstance(given, str) else None
    if earlier and earlier[-1]["role"] == "user":
        text = earlier.pop()["content"]
    left = [name for name in fields if name not in inputs]
    if len(left) > 1 or (left and text is None):
        raise _bad_inputs(f"give {', '.join(left)} in `inputs`. The last user message can fill one field.")
    if text and not left:
        raise _bad_inputs("it fills every field, so none is left for the prompt. Leave one of the two out.")
    values = inputs | dict.fromkeys(left, text or "")
    question = template.question(values)
    whole = template.wrap([*earlier, {"role": "user", "content": question}] if earlier else question)
    return whole, template.reply_start(values) + prefill


def _text_or_messages(prompt: Any) -> Prompt | None:
    return None if isinstance(prompt, list) and prompt and isinstance(prompt[0], int) else prompt


def _bad_inputs(message: str) -> ApiError:
    return ApiError(400, f"inputs: {message}", "invalid_value", "inputs")
