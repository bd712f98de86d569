"""Scores each output by its judges' confidences and its perplexity."""

import math
from collections.abc import Mapping, Sequence
from functools import cache

from maskfront.errors import UserError, suggest
from maskfront.tasks import Item, Score, Scorer
from maskfront_workloads.tasks.attributes import judges
from maskfront_workloads.tasks.attributes.corpus import read_corpus
from maskfront_workloads.tasks.attributes.figures import confidence_key, control_key
from maskfront_workloads.tasks.attributes.networks import Encoder
from maskfront_workloads.tasks.attributes.source import FITTED, FittedJudge, Source
from maskfront_workloads.tasks.benchmark import malformed
from maskfront_workloads.tasks.continuation import Fluency


class AttributeScorer(Scorer):
    """An item's reference holds its targets. One without a reference takes `targets`."""

    def __init__(
        self,
        sources: Mapping[str, Source],
        fitting: FittedJudge,
        fluency: Fluency,
        targets: Mapping[str, str],
    ) -> None:
        self._fluency, self._targets = fluency, targets
        self._judges = {}
        shared_encoder = cache(Encoder)
        for attribute, source in sources.items():
            corpus = read_corpus(attribute, source)
            self._judges[attribute] = (
                judges.fitted(attribute, corpus, shared_encoder(fitting.encoder), fitting)
                if corpus.judge == FITTED
                else judges.ready_made(attribute, corpus, source.judge_labels)
            )

    def notes(self) -> list[str]:
        return [judge.note for judge in self._judges.values()]

    def score(self, items: Sequence[Item], outputs: Sequence[str]) -> list[Score]:
        if not items:
            return []
        targets = [self._targets_of(item) for item in items]
        marks = zip(
            outputs, targets, self._confidences(outputs), self._fluency.score(items, outputs), strict=True
        )
        return [self._score(*each) for each in marks]

    def _confidences(self, outputs: Sequence[str]) -> list[dict[str, float]]:
        """The judges read the output alone, so that a prompt earns nothing."""
        texts = [output.strip() for output in outputs]
        rows = {network: network(texts) for network in {judge.network for judge in self._judges.values()}}
        columns = {
            confidence_key(attribute, name): column
            for attribute, judge in self._judges.items()
            for name, column in zip(judge.classes, judge.confidences(rows[judge.network]).T, strict=True)
        }
        return [
            {key: min(1.0, float(column[at])) for key, column in columns.items()} for at in range(len(texts))
        ]

    def _score(self, output: str, targets: Mapping[str, str], confidences: Score, fluency: Score) -> Score:
        # A classifier has an opinion even of an empty text.
        has_words = any(map(str.isalpha, output))
        controls = {
            control_key(attribute): confidences[confidence_key(attribute, target)] * has_words
            for attribute, target in targets.items()
        }
        control = math.prod(controls.values()) ** (1 / len(controls))
        return {
            "quality": control,
            "control": control,
            "log_perplexity": (1 - fluency["quality"]) * self._fluency.uniform_nll,
            "plain_log_perplexity": fluency["log_perplexity"],
            "repetition": fluency["repetition"],
            "unreadable": float(not has_words),
            **controls,
            **confidences,
        }

    def _targets_of(self, item: Item) -> dict[str, str]:
        given = item.reference or self._targets
        if not (given and isinstance(given, Mapping)):
            raise malformed(item.reference, item.place, 'the targets, such as {"sentiment": "positive"}')
        classes = {attribute: judge.classes for attribute, judge in self._judges.items()}
        targets = {attribute: str(target) for attribute, target in given.items()}
        for attribute, target in targets.items():
            known, wanted = (classes[attribute], target) if attribute in classes else (classes, attribute)
            if wanted not in known:
                place = item.place if item.reference and item.place else "targets"
                raise UserError(f"{place}: no judge knows '{wanted}'. {suggest(wanted, known)}")
        return targets
