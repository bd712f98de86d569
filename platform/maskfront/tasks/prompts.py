"""Reads a table of prompts. Tasks on a user's own data and `maskfront generate` all go through this."""

import re
import warnings
from collections.abc import Callable, Mapping, Sequence
from functools import lru_cache
from typing import Any

from maskfront.backbones.tokenizer import Prompt
from maskfront.errors import UserError
from maskfront.tasks import messages
from maskfront.tasks.tables import Row, read_table
from maskfront.tasks.tables.cells import fold
from maskfront.tasks.tables.row import is_empty, listed

PROMPT_NAMES = ("question", "input", "instruction", "problem", "query", "text", "messages")
PROMPT_PATHS = (
    "conversations",
    "conversation",
    *(
        f"{request}.{field}"
        for request in ("body", "request", "request.body", "request_body")
        for field in ("messages", "prompt", "input")
    ),
)
"""Where ShareGPT, OpenAI's batch files and request logs keep a prompt."""

_SYSTEM_NAMES = ("system", "system_prompt", "instructions")
_SETTINGS = (
    *("temperature", "top_p", "max_tokens", "max_completion_tokens", "max_output_tokens"),
    *("stop", "response_format"),
)
_ROUTES = ("url", "endpoint", "path")
_QUESTION_LIKE = re.compile(
    r"""
    [a-j] | op[a-e] | answer_[a-j]
    | (?! .* (?: answer | output | response | generated | label | target | correct | gold ) )
      (?: .*_ )?
      (?: prompt | question | query | input | instruction | problem | text | body | system | history
        | message | conversation | context | passage | paragraph | document | article | story | background
        | premise | hypothesis | sentence | table | schema | choice | option | ending | tool | function )
      s? (?: _?\d+ | _[a-j] )?
    """,
    re.VERBOSE,
)


def read_prompts(
    source: str,
    columns: Sequence[str] | None = None,
    *,
    optional: Sequence[str] = (),
    aliases: Mapping[str, Sequence[str]] | None = None,
    others: Callable[[str], bool] = lambda name: False,
    **where: Any,
) -> list[Row]:
    """As `read_table`, with what `prompt_of` and `warn_of_unused` need. `where` is passed on to it.

    Without `columns`, a row has `prompt` if it has any of the usual places for one, and a `.txt` file
    without a header has a prompt on each line.
    """

    def is_kept(name: str) -> bool:
        return others(name) or _is_question_like(name) or fold(name) in (*_SETTINGS, *_ROUTES, "model")

    if columns is not None:
        return read_table(source, columns, optional=optional, aliases=aliases, others=is_kept, **where)
    return read_table(
        source,
        [],
        optional=["prompt", *optional],
        aliases={"prompt": PROMPT_NAMES, **(aliases or {})},
        fallbacks={"prompt": PROMPT_PATHS},
        others=is_kept,
        lines_as="prompt",
        **where,
    )


def prompt_of(row: Row, column: str = "prompt") -> Prompt:
    """A column's text, or its conversation up to the last reply, after the request's system prompt."""
    row.require(column)
    where, value = f"{row.place}: '{row.source(column)}'", _conversation_or_cell(row, column)
    others = row.others()
    for route in (others.get(name) for name in _ROUTES):
        if isinstance(route, str) and route.endswith(("/embeddings", "/moderations")):
            raise UserError(f"{row.place}: a request to {route!r:.60} asks for no text. Remove the row.")
    prompt: Prompt
    if messages.is_conversation(value):
        turns = value[:-1] if messages.role_of(value[-1]) == "assistant" else value
        prompt = [messages.plain_message(turn, where) for turn in turns]
        if not prompt or prompt[-1]["role"] == "assistant":
            raise UserError(f"{where} has no question before its last reply. Add one, or remove the row.")
    elif isinstance(value, list) and value and all(isinstance(part, dict) for part in value):
        prompt = messages.content_text(value, where)
    elif isinstance(value, list) and len(value) == 1 and isinstance(value[0], str):
        prompt = value[0]
    elif isinstance(value, list) and value:
        raise UserError(f"{where} should be text, or a list of messages with `role` and `content`.")
    else:
        prompt = row.text(column)
    system = _system_prompt(row.source(column), others)
    if system is None:
        return prompt
    turns = [{"role": "user", "content": prompt}] if isinstance(prompt, str) else list(prompt)
    if turns[0]["role"] == "system":
        return prompt
    return [{"role": "system", "content": messages.content_text(system, where)}, *turns]


def last_reply(row: Row, column: str = "prompt") -> str | None:
    """The reply that a column's conversation ends with, if it does."""
    value = _conversation_or_cell(row, column) if column in row else None
    if not (messages.is_conversation(value) and value and messages.role_of(value[-1]) == "assistant"):
        return None
    return messages.reply_text(value[-1], f"{row.place}: '{row.source(column)}'")


def reply_in(row: Row, column: str) -> str | None:
    """The text of a column that holds a reply as messages or as an API's response. Else None."""
    value = row.get(column)
    if isinstance(value, str):  # A model may well write one JSON object with a `role`.
        value = row.parsed(column)
        is_response = isinstance(value, dict) and "choices" in value
        if not (is_response or (isinstance(value, list) and value and "content" in str(value[-1]))):
            return None
    elif isinstance(value, dict) and "role" in value and "content" not in value:
        return None
    return messages.reply_text(value, f"{row.place}: '{row.source(column)}'")


def warn_of_unused(
    rows: Sequence[Row], prompts: Sequence[Prompt], used: Sequence[str] = (), mend: str | None = None
) -> None:
    """Warn of columns that look like part of the question but are in no prompt, and of requests' settings.

    `used` names the columns that the prompts hold in another spelling. `mend` is the advice for a task
    that has no `template`.
    """
    _warn_of_odd_turns(rows, prompts)
    dropped, settings = dict[str, str](), dict[str, str]()
    for row, prompt in zip(rows, prompts, strict=True):
        for path, value in row.others().items():
            name = path.rpartition(".")[2]
            if path in dropped or fold(name) in used or is_empty(value):
                continue
            if fold(name) in _SETTINGS:
                settings.setdefault(path, row.place)
            elif _is_question_like(name) and not _is_shown(value, prompt):
                dropped[path] = row.place
    if dropped:
        example = next(iter(dropped))
        usual = f"give the task a `template` with a field such as {{{example}}}."
        mend = mend or f"{usual} Options need the task multiple_choice."
        warnings.warn(
            f"{dropped[example]}: the model is not shown {listed(list(dropped))}. If it should be, {mend}",
            stacklevel=2,
        )
    if settings:
        warnings.warn(
            f"{next(iter(settings.values()))}: a row's own {listed(list(settings))} is not applied. "
            "The recipe sets the length and the sampling, and the task's `stop` ends an output.",
            stacklevel=2,
        )


def _warn_of_odd_turns(rows: Sequence[Row], prompts: Sequence[Prompt]) -> None:
    """Of the first turn that the model may never see, since many chat templates skip unknown roles."""
    for row, prompt in zip(rows, prompts, strict=True):
        for turn in () if isinstance(prompt, str) else prompt:
            if turn["role"] not in messages.KNOWN_ROLES:
                fault = f"has the unknown role {turn['role']!r:.40}. Make it system, user or assistant."
            elif turn["role"] == "user" and is_empty(turn["content"]):
                fault = "of the user's is empty. Fill it in, or remove the row."
            else:
                continue
            warnings.warn(f"{row.place}: a message {fault}", stacklevel=3)
            return


def _conversation_or_cell(row: Row, column: str) -> Any:
    """A cell, with messages that it spells as text read as messages."""
    value = row.parsed(column)
    if value is row[column]:
        return value
    is_whole = isinstance(value, list) and all(map(messages.is_message, value))
    has_contents = is_whole and any("content" in turn or "value" in turn for turn in value)
    return value if has_contents else row[column]


def _system_prompt(source: str, others: Mapping[str, Any]) -> Any:
    """The system prompt that a request or a ShareGPT row keeps beside its prompt, if any."""
    parent, dot, name = fold(source).rpartition(".")
    beside = {fold(path): value for path, value in others.items()}
    is_request = name in ("messages", "input") and "model" in beside
    if not (is_request or fold(source) in PROMPT_PATHS):
        return None
    found = (beside.get(parent + dot + key) for key in _SYSTEM_NAMES)
    return next((value for value in found if not is_empty(value)), None)


@lru_cache(1024)
def _is_question_like(name: str) -> bool:
    words = re.sub(r"(?<=[a-z])(?=[A-Z])|[\s.-]+", "_", name.strip()[-200:])
    return bool(_QUESTION_LIKE.fullmatch(fold(words)))


def _is_shown(value: Any, prompt: Prompt) -> bool:
    """Whether all of a value's text is in a prompt."""
    if isinstance(value, list):
        return all(_is_shown(element, prompt) for element in value)
    if isinstance(value, dict):
        texts = [value[key] for key in ("content", "value", "text") if key in value]
        return _is_shown(texts or list(value.values()), prompt)
    turns = [prompt] if isinstance(prompt, str) else [turn["content"] for turn in prompt]
    return is_empty(value) or any(str(value).strip() in turn for turn in turns)
