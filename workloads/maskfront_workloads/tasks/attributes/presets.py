"""The corpora of the steering paper: SST-2, AG News, and Pavlick and Tetreault's formality scores."""

import csv
import html
import re
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from maskfront.errors import UserError
from maskfront.tasks import Row, read_lines
from maskfront_workloads.tasks.attributes.source import Band

_BRACKETS = {"-lrb-": "(", "-rrb-": ")", "``": '"', "''": '"'}


def _detokenised(text: str) -> str:
    """Otherwise steering learns to write a space before each comma, which only some classes have."""
    text = re.sub("|".join(_BRACKETS), lambda match: _BRACKETS[match[0].lower()], text, flags=re.IGNORECASE)
    return re.sub(r" (?=[,.;:!?%)]+(?: |$)|(?:n't|'s|'re|'ve|'ll|'d|'m)\b)|(?<=[($]) ", "", text)


def _unescaped(text: str) -> str:
    """AG News has a backslash for each line break, and HTML entities that lost their ampersand."""
    text = html.unescape(re.sub(r" ?(?<!&)(#\d+;|\bquot;)", r"&\1", text.replace("\\", " ")))
    return " ".join(re.sub(r"</?[A-Za-z][^<>]*>", " ", text).split())


def _sst2_line(line: str) -> tuple[str, str] | None:
    match = re.fullmatch(r"([01]) (.+)", line)
    return (match[1], match[2]) if match else None


def _ag_news_line(line: str) -> tuple[str, str] | None:
    """The file counts its classes from 1, and the hub from 0."""
    with suppress(csv.Error, ValueError):
        label, title, description = next(csv.reader([line]))
        return str(["1", "2", "3", "4"].index(label)), f"{title} {description}"
    return None


def _formality_line(line: str) -> tuple[str, str] | None:
    match = re.fullmatch(r"(-?[\d.]+)\t[-\d.,]*\t[^\t]*\t(.+)", line)
    return (match[1], match[2]) if match else None


@dataclass(frozen=True)
class Preset:
    corpus: str
    hub: str
    split: str
    parse: Callable[[str], tuple[str, str] | None]
    """The label and the text on a line of the authors' own files, which have no header."""
    tidy: Callable[[str], str]
    config: str | None = None
    sentences: str | None = None
    """A copy of the training split in whole sentences, where `hub` has their phrases."""
    classes: Mapping[str, str] = field(default_factory=dict)
    thresholds: Mapping[str, Band] = field(default_factory=dict)
    judge: str | None = None
    """It was trained on this corpus, so only the validation split can measure it."""

    def own_files(self, source: str) -> dict[Path, list[Row]]:
        """The rows of a file, or of a folder's files, that are laid out as the authors published them."""
        path = Path(source)
        files = sorted(path.glob("[!.]*.*")) if path.is_dir() else [path]
        return {file: rows for file in files if file.is_file() and (rows := self._rows(file))}

    def _rows(self, file: Path) -> list[Row]:
        try:
            lines = read_lines(str(file), "line")
        except UserError:  # It may still be a table, whose reader will say what is wrong with it.
            return []
        rows = []
        for line in lines:
            if parsed := self.parse(line["line"]):
                rows.append(Row({"label": parsed[0], "text": parsed[1]}, line.place))
            elif rows:
                raise UserError(f"{line.place}: this is not a line of {self.corpus}. Fix or remove it.")
            else:
                break
        return rows


PRESETS = {
    "sentiment": Preset(
        "SST-2",
        hub="nyu-mll/glue",
        config="sst2",
        sentences="SetFit/sst2",
        split="train",
        parse=_sst2_line,
        tidy=_detokenised,
        classes={"0": "negative", "1": "positive"},
        judge="distilbert/distilbert-base-uncased-finetuned-sst-2-english",
    ),
    "topic": Preset(
        "AG News",
        hub="fancyzhx/ag_news",
        split="test",
        parse=_ag_news_line,
        tidy=_unescaped,
        classes={"0": "world", "1": "sports", "2": "business", "3": "scitech"},
    ),
    "formality": Preset(
        "the formality scores",
        hub="osyvokon/pavlick-formality-scores",
        split="train",
        parse=_formality_line,
        tidy=_detokenised,
        thresholds={"formal": Band(min=1), "informal": Band(max=-1)},
    ),
}
