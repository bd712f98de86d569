"""Reads an attribute's labelled texts, and divides them between steering and the judge."""

import hashlib
import math
import re
import unicodedata
import warnings
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from maskfront.errors import UserError
from maskfront.tasks import Row, read_table
from maskfront_workloads.tasks.attributes.presets import PRESETS, Preset
from maskfront_workloads.tasks.attributes.source import FITTED, Band, Source

ByClass = Mapping[str, Sequence[str]]

_TEXT_NAMES = ("sentence", "review", "content", "comment", "message", "tweet", "document", "body")
_LABEL_NAMES = ("class", "category", "target", "labels", "rating", "score", "avg_score")
_VALIDATION_FILES = ("dev", "validation")
_LEAST = 3
"""Of a class, on either side. Twenty texts fall short of this once in 2,500 times."""


@dataclass(frozen=True)
class Corpus:
    """Each class's texts, in an order that is shuffled and always the same."""

    for_steering: ByClass
    for_judge: ByClass
    judge: str
    judge_has_seen_them: bool
    """Whether a ready-made judge is known to have been trained on `for_judge`."""


class _Example(NamedTuple):
    text: str
    label: str
    place: str


def read_corpus(attribute: str, source: Source) -> Corpus:
    preset = PRESETS.get(attribute)
    rows, validation = _preset_rows(preset, source) if preset else ([], [])
    if not rows:
        preset = None
        rows = [row for data in source.data for row in _table(data, source, attribute)]
    judge = source.judge or (preset and preset.judge) or FITTED
    examples = _distinct(_examples(rows, source, preset))
    sides = _sides(examples)
    _check_classes(attribute, list(examples.values()), sides)
    trained_on_corpus = preset is not None and judge == preset.judge
    if trained_on_corpus and validation:
        sides[1] = _sides(_distinct(_examples(validation, source, preset)))[1]
    return Corpus(_by_class(sides[0]), _by_class(sides[1]), judge, trained_on_corpus and not validation)


def _preset_rows(preset: Preset, source: Source) -> tuple[list[Row], list[Row]]:
    """All rows, and the validation split. None, if the user's own texts merely go by a preset's name."""
    if source.data in ((), (preset.hub,)):
        in_hub = source.model_copy(update={"config": source.config or preset.config})
        if preset.sentences and not (source.data or source.config):
            rows = _table(preset.sentences, source, split=source.split or preset.split)
        else:
            rows = _table(preset.hub, in_hub, split=source.split or preset.split)
        return rows, _table(preset.hub, in_hub, split="validation") if preset.judge else []
    found = [preset.own_files(data) for data in source.data]
    if any(found) and not all(found):
        other = source.data[found.index({})]
        raise UserError(
            f"{other} is not laid out as {preset.corpus}, as the other files are. Check the path."
        )
    files = {file: rows for some in found for file, rows in some.items()}
    return (
        [row for rows in files.values() for row in rows],
        [row for file, rows in files.items() if file.stem in _VALIDATION_FILES for row in rows],
    )


def _table(data: str, source: Source, attribute: str | None = None, split: str | None = None) -> list[Row]:
    text, label = source.text_column or "text", source.label_column or "label"
    aliases = {
        "text": () if source.text_column else _TEXT_NAMES,
        "label": () if source.label_column else (*_LABEL_NAMES, *filter(None, [attribute])),
    }
    rows = read_table(data, [text, label], aliases=aliases, config=source.config, split=split or source.split)
    return [Row({"text": row.text(text), "label": row.text(label)}, row.place) for row in rows]


def _examples(rows: Sequence[Row], source: Source, preset: Preset | None) -> Iterable[_Example]:
    bands = source.thresholds or (preset.thresholds if preset else {})
    renamed = {_label_key(label): name for label, name in source.classes.items()}
    spellings: dict[str, str] = {}
    for label, _ in Counter(sorted(row["label"].strip() for row in rows)).most_common():
        spellings.setdefault(_label_key(label), re.sub(r"^(-?\d+)\.0+$", r"\1", label))
    for row in rows:
        name = _band_of(row, bands) if bands else spellings[_label_key(row["label"])]
        if name is not None and preset:
            name = preset.classes.get(name, name)
        if name is not None and (name := renamed.get(_label_key(name), name)):
            yield _Example(preset.tidy(row["text"]) if preset else row["text"].strip(), name, row.place)


def _label_key(label: str) -> str:
    """`Good` is `good`, and 1.0 is 1, as pandas writes it in a column that had a gap."""
    return re.sub(r"^(-?\d+)\.0+$", r"\1", unicodedata.normalize("NFKC", label).strip().casefold())


def _band_of(row: Row, bands: Mapping[str, Band]) -> str | None:
    spelt = unicodedata.normalize("NFKC", row["label"]).replace("\N{MINUS SIGN}", "-").strip()
    try:  # A comma before exactly three digits may mark thousands, so that is not guessed at.
        score = float(re.sub(r",(?!\d{3}$)", ".", spelt))
    except ValueError:
        score = math.nan
    if not math.isfinite(score):
        raise UserError(
            f"{row.place}: `thresholds` needs a number such as 1.5, not {row['label']!r:.40}. Fix it."
        )
    return next((name for name, band in bands.items() if band.ends[0] <= score <= band.ends[1]), None)


def _digest(text: str) -> bytes:
    """Of the text without its letter case, spacing and punctuation."""
    folded = unicodedata.normalize("NFKC", text).casefold()
    kept = "".join(each for each in folded if unicodedata.category(each)[0] not in "PZC")
    return hashlib.sha256((kept or folded).encode(errors="replace")).digest()


def _distinct(examples: Iterable[_Example]) -> dict[bytes, _Example]:
    """By digest, and in its order. A text that is given different labels teaches nothing."""
    copies = defaultdict(list)
    for example in examples:
        copies[_digest(example.text)].append(example)
    disputed = {digest: same for digest, same in copies.items() if len({each.label for each in same}) > 1}
    if disputed:
        first, *others = next(iter(disputed.values()))
        other = next(each for each in others if each.label != first.label)
        warnings.warn(
            f"{other.place}: this text has another label at {first.place}. "
            f"Such texts are left out, {len(disputed):,} in all.",
            stacklevel=2,
        )
    return {digest: min(copies[digest]) for digest in sorted(copies) if digest not in disputed}


def _sides(examples: Mapping[bytes, _Example]) -> list[list[_Example]]:
    """The side depends on the words alone, so no seed, file or setting can show a judge what steering saw."""
    return [[each for digest, each in examples.items() if digest[-1] % 2 == side] for side in (0, 1)]


def _check_classes(attribute: str, examples: Sequence[_Example], sides: Sequence[Sequence[_Example]]) -> None:
    totals = Counter(example.label for example in examples)
    if len(totals) < 2:
        found = f"only the class {examples[0].label!r:.60} ({examples[0].place})" if examples else "no class"
        raise UserError(
            f"attribute '{attribute}' has {found}, and steering needs two to contrast. "
            "Add texts of another class, or check `label_column`, `classes` and `thresholds`."
        )
    counts = [Counter(example.label for example in side) for side in sides]
    for name, total in reversed(totals.most_common()):
        if min(count[name] for count in counts) < _LEAST:
            place = next(example.place for example in examples if example.label == name)
            raise UserError(
                f"attribute '{attribute}' has too few different texts of the class {name!r:.60}: {total} "
                f"(such as {place}), to be shared between steering and its judge. Give 20 or more of each "
                "class, merge or drop this one with `classes`, or set `thresholds` if labels are scores."
            )


def _by_class(examples: Sequence[_Example]) -> dict[str, list[str]]:
    texts = defaultdict(list)
    for example in examples:
        texts[example.label].append(example.text)
    return dict(sorted(texts.items()))
