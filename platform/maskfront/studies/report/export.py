"""`report --export`: writes each table as CSV, Markdown and LaTeX, and each chart as PDF and SVG."""

import re
from collections.abc import Iterable
from pathlib import Path

from maskfront.errors import UserError
from maskfront.records.folder import SweepFolder
from maskfront.records.storage import MANIFEST, STUDY_MANIFEST
from maskfront.storage import locations
from maskfront.storage.atomic import write_atomically
from maskfront.storage.home import writable_folder
from maskfront.studies.report.content import Chart, Table
from maskfront.studies.report.figures import draw
from maskfront.studies.report.formats import as_csv, as_latex, as_markdown
from maskfront.studies.report.of_study import StudyContent
from maskfront.studies.report.of_sweep import ablation_contents, sweep_charts, sweep_tables
from maskfront.studies.result import StudyResult

_TABLE_FORMATS = {"csv": as_csv, "md": as_markdown, "tex": as_latex}
_LONGEST_NAME = 70


def export_folder(out: Path | str) -> Path:
    """Create the folder to export to."""
    path, mend = locations.parse(out), "Give --export a folder of its own on this machine."
    if isinstance(path, str):
        raise UserError(f"{path} is in a bucket. {mend}")
    if (path / MANIFEST).exists() or (path / STUDY_MANIFEST).exists():
        raise UserError(f"{path} holds a sweep or a study. {mend}")
    return writable_folder(path, mend)


def export_sweep(folder: SweepFolder, out: Path) -> list[Path]:
    front, trials = folder.front(), folder.trials()
    assert front, "the sweep has finished"
    about = f"{front.environment.model} on {front.environment.task.get('name')}"
    grid = ablation_contents([(front, trials)], about)
    return _write([*sweep_tables(front, trials), *sweep_charts(front, trials), *grid], out)


def export_study(study: StudyResult, out: Path) -> list[Path]:
    return _write(StudyContent(study).all(), out)


def _write(contents: Iterable[Table | Chart], out: Path) -> list[Path]:
    written: list[Path] = []
    for content in contents:
        if isinstance(content, Table):
            folder = out / "tables"
            files = {suffix: write(content).encode() for suffix, write in _TABLE_FORMATS.items()}
        else:
            folder, files = out / "figures", draw(content)
        folder.mkdir(exist_ok=True)
        stem = _free_stem(content.name, {path.stem for path in written if path.parent == folder})
        for suffix, data in files.items():
            written.append(folder / f"{stem}.{suffix}")
            write_atomically(written[-1], data)
    return written


def _free_stem(name: str, taken: set[str]) -> str:
    """Letters, digits and hyphens, which any file system and LaTeX's `\\includegraphics` take."""
    stem = "-".join(re.findall(r"[a-z0-9]+", name.lower()))[-_LONGEST_NAME:].strip("-") or "figure"
    numbered = (f"{stem}-{number}" for number in range(2, len(taken) + 3))
    return next(one for one in (stem, *numbered) if one not in taken)
