"""The task's settings, its prompts, and what it offers to steering."""

import hashlib
import json
import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import ClassVar, Literal, Self

import pydantic

from maskfront.config.settings import SettingError
from maskfront.errors import UserError, suggest
from maskfront.tasks import Labelled, Pools, Row, Scored, Scorer
from maskfront_workloads.tasks.attributes import figures
from maskfront_workloads.tasks.attributes.corpus import Corpus, read_corpus
from maskfront_workloads.tasks.attributes.presets import PRESETS
from maskfront_workloads.tasks.attributes.source import AnySource, FittedJudge, Label, Source
from maskfront_workloads.tasks.continuation import Continuation, Fluency


class Attributes(Continuation):
    """Without `data`, the prompts are bundled openings of a few words, which a language model wrote."""

    attributes: dict[str, AnySource] = pydantic.Field(
        default_factory=lambda: dict.fromkeys(PRESETS, Source()), min_length=1
    )
    targets: dict[str, Label] = pydantic.Field(default_factory=dict)
    """The class to steer to. The attributes that have none are watched for interference."""
    fitted_judge: FittedJudge = FittedJudge()
    min_tokens: int = pydantic.Field(8, ge=1)

    openings: ClassVar[Path] = Path(__file__).with_name("openings.txt")
    metrics: ClassVar[Mapping[str, Literal["max", "min"]]] = {
        "quality": "max",
        "control": "max",
        "log_perplexity": "min",
        "repetition": "min",
    }
    summary_metrics: ClassVar[Mapping[str, Literal["max", "min"]]] = {
        "perplexity": "min",
        "plain_perplexity": "min",
        "diversity": "max",
        "interference": "min",
    }

    @pydantic.model_validator(mode="after")
    def _names_agree(self) -> Self:
        for name, source in self.attributes.items():
            if not re.fullmatch(r"\w[\w -]*", name):
                raise SettingError("name it with letters, digits, spaces and dashes.", "attributes", name)
            if not source.data and name not in PRESETS:
                message = (
                    f"give a file or a hub data set of labelled texts. Only {', '.join(PRESETS)} need none."
                )
                raise SettingError(message, "attributes", name)
        for name in self.targets:
            if name not in self.attributes:
                message = f"'{name}' is not among `attributes`. {suggest(name, self.attributes)}"
                raise SettingError(message, "targets", name)
        return self

    @property
    def length(self) -> int:
        return 16

    def load(self, *, chat: bool, seed: int) -> Pools:
        pools = super().load(chat=chat, seed=seed)
        for attribute, corpus in self._corpora().items():
            target = self.targets.get(attribute)
            if target is not None and target not in corpus.for_steering:
                raise UserError(
                    f"targets.{attribute}: no text has the class '{target}'. "
                    f"{suggest(target, corpus.for_steering)} `classes` can give the labels other names."
                )
        return pools

    def reference(self, row: Row) -> dict[str, str]:
        return dict(sorted(self.targets.items()))

    def steering_targets(self) -> Mapping[str, str]:
        return self.targets

    def labelled(self) -> Labelled:
        return {attribute: corpus.for_steering for attribute, corpus in self._corpora().items()}

    def scorer(self) -> Scorer:
        from maskfront_workloads.tasks.attributes.scorer import AttributeScorer

        fluency = Fluency(self.judge, self.min_tokens)
        return AttributeScorer(self.attributes, self.fitted_judge, fluency, self.targets)

    def summarise(self, outputs: Sequence[Scored], baseline: Sequence[Scored]) -> dict[str, float]:
        return {
            "perplexity": figures.perplexity(outputs, "log_perplexity"),
            "plain_perplexity": figures.perplexity(outputs, "plain_log_perplexity"),
            "diversity": figures.diversity(output.text for output in outputs),
            "interference": figures.interference(outputs, baseline),
        }

    def scorer_source(self) -> bytes:
        """What the judges learn from counts too. A sweep asks this first, and a fit needs no targets."""
        if not self.targets:
            attribute, classes = next(iter(self.labelled().items()))
            raise UserError(
                f"task.targets: say which class to steer to, such as {{{attribute}: {max(classes)}}}."
            )
        texts = json.dumps([corpus.for_judge for corpus in self._corpora().values()])
        return super().scorer_source() + hashlib.sha256(texts.encode()).digest()

    def _corpora(self) -> dict[str, Corpus]:
        return {attribute: read_corpus(attribute, source) for attribute, source in self.attributes.items()}
