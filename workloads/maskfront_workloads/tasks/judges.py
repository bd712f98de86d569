"""The models that judge: a local one from `transformers`, or one behind an OpenAI-compatible endpoint."""

import os
import random
import re
from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from time import sleep
from typing import TYPE_CHECKING, Protocol

from maskfront.errors import UserError

if TYPE_CHECKING:
    import httpx

Choices = Mapping[str, float]
"""The replies that a judge may give, each with its worth."""

_FIRST_WAIT_S, _LONGEST_WAIT_S = 1.0, 60.0
_PASSING_STATUSES = frozenset({408, 409, 429})


class Asked(Protocol):
    def __call__(self, questions: Sequence[str], choices: Choices) -> list[float | None]:
        """The worth of the reply to each question, or None where the reply is none of the choices."""


class LocalJudge:
    """Weighs the choices by their probability as the first token, so every verdict is readable."""

    def __init__(self, model: str, device: str | None) -> None:
        import torch
        import transformers

        transformers.logging.disable_progress_bar()

        try:
            self._tokenizer = transformers.AutoTokenizer.from_pretrained(model, trust_remote_code=False)
            if not self._tokenizer.chat_template:
                raise ValueError("it has no chat template")
            place = torch.device(device or ("cuda" if torch.cuda.is_available() else "cpu"))
            self._model = transformers.AutoModelForCausalLM.from_pretrained(
                model, dtype=torch.float32 if place.type == "cpu" else "auto", trust_remote_code=False
            )
            torch.nn.Module.to(self._model, place)
        except (OSError, ValueError, RuntimeError, AssertionError) as error:
            raise UserError(
                f"cannot load the judge '{model}': {str(error).splitlines()[0]}. "
                "Name a chat model and a device that this machine has, or give an `endpoint`."
            ) from error
        self._special = [
            token.content for token in self._tokenizer.added_tokens_decoder.values() if token.special
        ]

    def __call__(self, questions: Sequence[str], choices: Choices) -> list[float | None]:
        import torch

        tokens = [self._tokenizer.encode(choice, add_special_tokens=False)[-1] for choice in choices]
        worths = torch.tensor(list(choices.values()))
        with torch.inference_mode():
            rows = (
                torch.tensor([self.encode(question)], device=self._model.device) for question in questions
            )
            logits = (self._model(row, logits_to_keep=1).logits[0, -1, tokens] for row in rows)
            return [float(each.float().cpu().softmax(0) @ worths) for each in logits]

    def encode(self, question: str) -> list[int]:
        """Only the chat template yields special tokens: those in the question are broken up."""
        for token in self._special:
            question = question.replace(token, f"{token[0]} {token[1:]}")
        chat = self._tokenizer.apply_chat_template(
            [{"role": "user", "content": question}],
            tokenize=False,
            add_generation_prompt=True,
            enable_thinking=False,
        )
        ids = self._tokenizer.encode(str(chat), add_special_tokens=False)
        if len(ids) > (room := getattr(self._model.config, "max_position_embeddings", len(ids))):
            raise UserError(
                f"the judge reads {room:,} tokens, and a question has {len(ids):,}. "
                "Use a judge with a longer context, or a shorter `length`."
            )
        return ids


class EndpointJudge:
    """Retries what may pass by itself: lost connections, rate limits and the server's own errors."""

    def __init__(
        self,
        model: str,
        endpoint: str,
        key_variable: str,
        retries: int,
        concurrency: int,
        temperature: float | None = 0,
    ) -> None:
        self._sampling = {} if temperature is None else {"temperature": temperature}
        self._model, self._url = model, f"{endpoint.rstrip('/')}/chat/completions"
        self._key_variable, self._retries, self._concurrency = key_variable, retries, concurrency

    def __call__(self, questions: Sequence[str], choices: Choices) -> list[float | None]:
        import httpx

        headers = {"Authorization": f"Bearer {key}"} if (key := self._key()) else {}
        with (
            httpx.Client(headers=headers, timeout=120) as client,
            ThreadPoolExecutor(self._concurrency) as pool,
        ):
            return list(pool.map(lambda question: _worth(self._ask(client, question), choices), questions))

    def _key(self) -> str:
        key = os.environ.get(self._key_variable, "").strip()
        if not re.fullmatch(r"[!-~]*", key):  # The HTTP library would quote it in its complaint.
            raise UserError(f"${self._key_variable} has characters that no API key has. Set it again.")
        return key

    def _ask(self, client: "httpx.Client", question: str) -> str:
        import httpx

        body = {"model": self._model, "messages": [{"role": "user", "content": question}], **self._sampling}
        for attempt in range(self._retries + 1):
            wait_s = _FIRST_WAIT_S * 2**attempt * random.uniform(1, 1.5)
            try:
                response = client.post(self._url, json=body)
            except httpx.RequestError as error:
                failure = f"{type(error).__name__}: {error}"
            else:
                if response.status_code < 500 and response.status_code not in _PASSING_STATUSES:
                    return self._reply(response)
                failure = f"status {response.status_code}"
                if (asked := response.headers.get("Retry-After", "")).isdecimal():
                    wait_s = max(wait_s, int(asked))
            if attempt < self._retries:
                sleep(min(wait_s, _LONGEST_WAIT_S))
        raise UserError(
            f"the judge at {self._url} failed {self._retries + 1} times, last with {failure}. "
            "Check that it is up, or raise `retries`."
        )

    def _reply(self, response: "httpx.Response") -> str:
        try:
            return str(response.json()["choices"][0]["message"]["content"] or "")
        except (ValueError, LookupError, TypeError):
            text = response.text.replace(key, "[key]") if (key := self._key()) else response.text
            mend = f"Check `endpoint`, `model` and the key in ${self._key_variable}."
            if self._sampling and "temperature" in text:
                mend = "Set the task's `temperature` to omit."
            raise UserError(
                f"the judge at {self._url} sent status {response.status_code} and no chat completion: "
                f"{text[:200]!r}. {mend}"
            ) from None


def _worth(reply: str, choices: Choices) -> float | None:
    """Of the one choice that the reply names, after any reasoning and without a scale such as `/5`."""
    verdict = re.sub(r"(/|out of) ?\d+", "", reply.rpartition("</think>")[2])
    named = choices.keys() & set(re.findall(r"\w+", verdict))
    return choices[named.pop()] if len(named) == 1 else None
