"""How surprised a left-to-right language model is by each token of a continuation."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import torch
import transformers

from maskfront.errors import UserError

# The logits of this many tokens take 200 MB with GPT-2's vocabulary. It is also the longest context used.
_BATCH_TOKENS = 1024


@dataclass
class Surprise:
    tokens: list[str]
    """Of the prompt and the continuation, each as text."""
    nll: list[float] = field(default_factory=list)
    """In nats, for the continuation's tokens, which are the last ones."""


class _Window(NamedTuple):
    text: int
    ids: list[int]
    scored: int
    """How many of the last ids are scored. The others are context."""


class LanguageModel:
    def __init__(self, name: str) -> None:
        transformers.logging.set_verbosity_error()
        transformers.logging.disable_progress_bar()
        self._device = torch.device("cuda" if torch.cuda.is_available() else "cpu")
        try:
            config = transformers.AutoConfig.from_pretrained(name, trust_remote_code=False)
            if any(kind.endswith("ForMaskedLM") for kind in config.architectures or ()):
                raise ValueError("it is a masked model")
            self._tokenizer = transformers.AutoTokenizer.from_pretrained(name, trust_remote_code=False)
            model: torch.nn.Module = transformers.AutoModelForCausalLM.from_pretrained(
                name, dtype=torch.float32, trust_remote_code=False
            )
        except Exception as error:  # transformers raises its own errors, the hub client's and safetensors'.
            reason = (str(error).strip().splitlines() or [type(error).__name__])[0].rstrip(".")
            raise UserError(
                f"cannot load the judge '{name}' ({reason}). Set `judge` to the hub id or the folder of a "
                "left-to-right language model, and check the connection."
            ) from error
        self._model = model.to(self._device).eval()
        self._context = min(getattr(config, "max_position_embeddings", _BATCH_TOKENS), _BATCH_TOKENS)
        self.uniform_nll = math.log(len(self._tokenizer))

    def surprises(self, prompts: Sequence[str], continuations: Sequence[str]) -> list[Surprise]:
        surprises = []
        windows: list[_Window] = []
        for text, (prompt, continuation) in enumerate(zip(prompts, continuations, strict=True)):
            ids, first = self._encode(prompt, continuation)
            surprises.append(Surprise(self._tokenizer.batch_decode([[id_] for id_ in ids])))
            windows += self._windows(text, ids, first)
        nll: dict[int, list[float]] = {}
        for batch in _batches(windows):
            nll |= zip(batch, self._score([windows[index] for index in batch]), strict=True)
        for index, window in enumerate(windows):
            surprises[window.text].nll += nll[index]
        return surprises

    def _encode(self, prompt: str, continuation: str) -> tuple[list[int], int]:
        """The ids and where the continuation starts. Encoding the two apart would change the seam."""
        encoding = self._tokenizer(
            prompt + continuation,
            add_special_tokens=False,
            split_special_tokens=True,
            return_offsets_mapping=True,
        )
        start = [] if self._tokenizer.bos_token_id is None else [self._tokenizer.bos_token_id]
        given = sum(end <= len(prompt) for _, end in encoding["offset_mapping"])
        return start + encoding["input_ids"], max(1, len(start) + given)

    def _windows(self, text: int, ids: list[int], first: int) -> Iterator[_Window]:
        """A text beyond the context is scored in pieces, each with half a context or more before it."""
        stride = self._context // 2
        for start in range(first, len(ids), stride):
            end = min(start + stride, len(ids))
            yield _Window(text, ids[max(0, end - self._context) : end], end - start)

    @torch.inference_mode()
    def _score(self, windows: Sequence[_Window]) -> list[list[float]]:
        # Padding stands to the right, where no real token attends to it.
        rows = [torch.tensor(window.ids) for window in windows]
        ids = torch.nn.utils.rnn.pad_sequence(rows, batch_first=True).to(self._device)
        logits = self._model(ids, attention_mask=torch.ones_like(ids), use_cache=False).logits
        scores = []
        for row, window in enumerate(windows):
            start, end = len(window.ids) - window.scored, len(window.ids)
            predicted, actual = logits[row, start - 1 : end - 1], ids[row, start:end]
            scores.append(torch.nn.functional.cross_entropy(predicted, actual, reduction="none").tolist())
        return scores


def _batches(windows: Sequence[_Window]) -> Iterator[list[int]]:
    """Indices of windows of like length, as many as fit the budget once padded."""
    longest_first = sorted(range(len(windows)), key=lambda index: -len(windows[index].ids))
    start = 0
    while start < len(windows):
        size = _BATCH_TOKENS // len(windows[longest_first[start]].ids)
        yield longest_first[start : start + size]
        start += size
