"""Runs the judges' networks over texts: a sequence classifier, or an encoder for a regression to read."""

from collections.abc import Sequence
from functools import cached_property
from typing import Any

import numpy as np
import torch
import transformers
from numpy.typing import NDArray

from maskfront.errors import UserError

Matrix = NDArray[np.float64]

_BATCH = 32
_MOST_TOKENS = 512


class _Network:
    """Its weights load when they are first needed."""

    _auto_class: str
    _mend: str

    def __init__(self, name: str) -> None:
        transformers.logging.set_verbosity_error()
        transformers.logging.disable_progress_bar()
        self.name = name
        self.config = self._load("AutoConfig")
        self._device = torch.device("cuda" if torch.cuda.is_available() else "cpu")

    @torch.inference_mode()
    def __call__(self, texts: Sequence[str], tokens: int = _MOST_TOKENS) -> Matrix:
        """A row for each text, of which the first `tokens` are read."""
        context = getattr(self.config, "max_position_embeddings", tokens)
        limit = min(tokens, context, self._tokenizer.model_max_length)
        by_length = np.argsort([len(text) for text in texts], kind="stable")
        rows = []
        for start in range(0, len(texts), _BATCH):
            batch = self._tokenizer(
                [texts[index] for index in by_length[start : start + _BATCH]],
                padding=True,
                truncation=True,
                max_length=limit,
                split_special_tokens=True,
                return_tensors="pt",
            ).to(self._device)
            rows.append(self._read(self._model(**batch), batch["attention_mask"]))
        return torch.cat(rows).cpu().double().numpy()[np.argsort(by_length)]

    def _read(self, output: Any, mask: torch.Tensor) -> torch.Tensor:
        raise NotImplementedError

    @cached_property
    def _tokenizer(self) -> Any:
        tokenizer = self._load("AutoTokenizer")
        if tokenizer.pad_token is None:
            raise self._error("its tokenizer cannot pad")
        return tokenizer

    @cached_property
    def _model(self) -> Any:
        return self._load(self._auto_class, dtype=torch.float32).to(self._device).eval()

    def _load(self, auto_class: str, **options: Any) -> Any:
        try:
            return getattr(transformers, auto_class).from_pretrained(
                self.name, trust_remote_code=False, **options
            )
        except Exception as error:  # transformers raises its own errors, the hub client's and safetensors'.
            raise self._error((str(error).strip() or type(error).__name__).splitlines()[0]) from error

    def _error(self, reason: str) -> UserError:
        return UserError(
            f"cannot load '{self.name}' ({reason.rstrip('.')}). {self._mend}, and check the connection."
        )


class Classifier(_Network):
    """Gives the probability of each of its labels."""

    _auto_class = "AutoModelForSequenceClassification"
    _mend = "Set the attribute's `judge` to the hub id or the folder of a text classifier"

    def __init__(self, name: str) -> None:
        super().__init__(name)
        # transformers would give any other model a head of random weights.
        if not any(kind.endswith("ForSequenceClassification") for kind in self.config.architectures or ()):
            raise self._error("it is not a classifier")
        self.labels: list[str] = [self.config.id2label[index] for index in range(self.config.num_labels)]

    def _read(self, output: Any, mask: torch.Tensor) -> torch.Tensor:
        return output.logits.softmax(-1)


class Encoder(_Network):
    """Gives the mean of the last hidden states, at unit length."""

    _auto_class = "AutoModel"
    _mend = "Set `fitted_judge.encoder` to the hub id or the folder of a text encoder"

    def _read(self, output: Any, mask: torch.Tensor) -> torch.Tensor:
        return torch.nn.functional.normalize((output.last_hidden_state * mask[..., None]).sum(1), dim=-1)
