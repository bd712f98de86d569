"""Turns a request's body into the decodes that answer it. All that can be refused is refused here."""

import secrets
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

from maskfront.backbones.description import MOST_CHARACTERS_A_TOKEN, Description
from maskfront.backbones.info import BackboneInfo
from maskfront.backbones.tokenizer import Prompt
from maskfront.engine.admission import check_request
from maskfront.engine.request import Request
from maskfront.errors import UserError
from maskfront.fingerprints import fingerprint, item_id
from maskfront.methods import Recipe
from maskfront.registry.loaded_release import LoadedRelease, ServedRecipe
from maskfront.registry.names import parse_reference
from maskfront.serving.api.bodies import Body
from maskfront.serving.api.errors import ApiError
from maskfront.serving.api.prompts import is_as_scored, prompts_of
from maskfront.serving.latency_model import LatencyModel
from maskfront.serving.options import Options
from maskfront.serving.worker import ChoiceRequest

_LEAST_TOP_P, _LEAST_TEMPERATURE = 1e-9, 1e-6
"""OpenAI takes a `top_p` of 0, and logits overflow at a lower temperature. Both pick the likeliest token."""


@dataclass(frozen=True)
class PreparedRequest:
    """The decodes of one request."""

    choices: list[ChoiceRequest]
    prompt_tokens: int
    metadata: dict[str, Any]
    """What the reply says of the recipe."""


def count_choices(body: Body, options: Options) -> int:
    choices, most = len(body.prompts()) * body.n, min(options.max_choices, options.max_queue)
    if choices > most:
        message = f"{choices} choices are asked for, and a request may have {most}. Send several requests."
        raise ApiError(400, message, "too_many_choices", "n" if body.n > 1 else "prompt")
    return choices


def recipe_within_budget(
    body: Body, loaded: LoadedRelease, latency: LatencyModel, others: float, own: float
) -> ServedRecipe:
    """Choose the best recipe that fits `max_latency_ms`, keeps the constraints and steers if asked to."""
    assert body.max_latency_ms is not None
    reference = parse_reference(body.model)
    candidates = (
        [*loaded.recipes.values()] if not reference or reference.point is None else [loaded.find(reference)]
    )
    candidates = [served for served in candidates if served.recipe.steering or not body.attributes]
    if not candidates:
        raise _cannot_steer(body.model)
    points = [served.point for served in candidates]
    points = [point for point in points if not point.broken_constraints] or points
    return loaded.recipes[latency.best_within(body.max_latency_ms / 1000, points, others, own).trial]


def prepare_request(
    body: Body, loaded: LoadedRelease, served: ServedRecipe, options: Options, dtype: str
) -> PreparedRequest:
    model, release = loaded.model, loaded.release
    if (body.max_tokens or 0) > options.max_tokens:
        message = (
            f"`max_tokens` may be {options.max_tokens} at most; the canvas is {served.recipe.length} long."
        )
        raise ApiError(400, message, "max_tokens_too_large", "max_tokens")
    recipe, overrides = _overridden(body, loaded, served)
    # The measured recipe draws what the sweep drew. One that the request has changed draws afresh.
    seed = body.seed if body.seed is not None else secrets.randbits(32) if overrides else release.seed
    chat = release.chat if body.chat is None else body.chat
    most = _most_prompt_tokens(model.info, recipe.length, options)
    choices, prompt_tokens = [], 0
    prompts = prompts_of(body, loaded)
    for prompt, prefill in prompts.asked:
        ids, item = _encode(model, prompt, prefill, chat, most, "messages" if body.is_chat else "prompt")
        prompt_tokens += len(ids)
        for repeat in range(body.n):
            seeds = (seed % 2**64, int(item, 16), repeat)
            request = Request(ids, recipe, seeds, served.part, False, served.steering_part)
            choices.append(ChoiceRequest(request, prompts.stop, body.max_tokens, body.stream, body.canvas))
    with _blaming("attributes" if body.attributes else None):
        check_request(model, choices[0].request)
    overrides += ["prompt"] * (not all(is_as_scored(loaded, *asked) for asked in prompts.asked))
    overrides += ["chat"] * (chat != release.chat) + ["dtype"] * (dtype != release.dtype)
    metadata = {
        "name": loaded.name_of(served),
        "version": loaded.version and loaded.version.number,
        "trial": served.point.trial,
        "recipe": recipe.as_dict(),
        "label": recipe.label,
        "verdict": served.point.verdict,
        "confirmed": served.point.verdict == "confirmed" and not overrides,
        "margin": release.holdout and release.holdout.margin,
        "exploratory": release.is_exploratory,
        "overrides": overrides,
        "unused": body.unused,
        "seed": seed if recipe.is_random else None,
    }
    return PreparedRequest(choices, prompt_tokens, metadata)


def _most_prompt_tokens(info: BackboneInfo, length: int, options: Options) -> int:
    """The longest prompt that fits beside the canvas and, by default, the model's trained positions.

    A canvas that takes over half of those still leaves a prompt the other half, so that it can be served.
    """
    room = info.max_length - len(info.closing) - length
    usual = max(info.trained_length - length, info.trained_length // 2) if info.trained_length else room
    return min(room, options.max_prompt_tokens or usual)


def _overridden(body: Body, loaded: LoadedRelease, served: ServedRecipe) -> tuple[Recipe, list[str]]:
    """The recipe as the request wants it, and the parameters that make it decode otherwise than measured."""
    recipe, overrides = served.recipe, []
    if body.temperature is not None and body.temperature != recipe.temperature:
        temperature = body.temperature and max(body.temperature, _LEAST_TEMPERATURE)
        recipe = recipe.model_copy(update={"temperature": temperature})
        overrides.append("temperature")
    if body.top_p is not None and recipe.temperature and body.top_p != recipe.top_p:
        recipe = recipe.model_copy(update={"top_p": max(body.top_p, _LEAST_TOP_P)})
        overrides.append("top_p")
    for key in ("top_k", "min_p"):
        if getattr(body, key) is not None and recipe.is_random:
            message = f"this server cannot honour `{key}` for a recipe that samples. Leave it out."
            raise ApiError(400, message, "unsupported_parameter", key)
    if body.ignore_eos and not recipe.forbid_eos:
        recipe = recipe.model_copy(update={"forbid_eos": True})
        overrides.append("ignore_eos")
    if body.attributes:
        if not recipe.steering:
            raise _cannot_steer(loaded.name_of(served))
        if body.attributes != recipe.steering.attributes:
            recipe = recipe.model_copy(update={"steering": recipe.steering.aimed(body.attributes)})
            overrides.append("attributes")
    return recipe, overrides


def _encode(
    model: Description, prompt: Prompt | list[int], prefill: str, chat: bool, most: int, param: str
) -> tuple[list[int], str]:
    """The prompt's tokens, as a sweep makes them, and the id that a sweep would give it as an item."""

    def too_long(size: str) -> ApiError:
        message = f"the prompt has {size}, and there is room for {most} tokens beside the canvas. Shorten it."
        return ApiError(400, message, "context_length_exceeded", param)

    given: Any = prompt
    with _blaming(param):
        if isinstance(prompt, list) and isinstance(prompt[0], int):
            ids, item = given, fingerprint(given)
        else:
            texts = [prompt] if isinstance(prompt, str) else [message["content"] for message in given]
            if (size := sum(map(len, texts)) + len(prefill)) > MOST_CHARACTERS_A_TOKEN * most:
                raise too_long(f"{size} characters")
            if len(texts) > most:
                raise too_long(f"{len(texts)} messages")
            ids, item = model.encode(given, chat=chat, prefill=prefill), item_id(given, prefill)
        if len(ids) > most:
            raise too_long(f"{len(ids)} tokens")
        if model.info.mask_id in ids:
            raise UserError(f"token {model.info.mask_id} is the mask, which a prompt cannot hold.")
        model.check_fits(ids, 0)
    return ids, item


def _cannot_steer(name: str) -> ApiError:
    message = f"{name} does not steer, so it takes no `attributes`. /v1/models shows which recipes do."
    return ApiError(400, message, "unsupported_parameter", "attributes")


@contextmanager
def _blaming(param: str | None) -> Iterator[None]:
    try:
        yield
    except UserError as error:
        raise ApiError(400, str(error), "invalid_value", param) from None
