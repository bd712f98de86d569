"""Repairs a sweep folder whose files were lost or damaged, before a run goes on with it."""

from collections.abc import Callable
from pathlib import Path

from maskfront.errors import UserError
from maskfront.records.folder import SweepFolder
from maskfront.records.manifest import Manifest
from maskfront.records.rows import Origin, Trial


def repair(folder: SweepFolder, manifest: Manifest, origin_of: Callable[[str], Origin]) -> list[str]:
    """Delete the damaged files, which the run makes again, and rebuild lost trials from their outputs.

    Returns a sentence for each repair. A folder that is refused is left as it was.
    """
    damaged: list[Path] = []
    trials = {trial.trial: trial for trial in folder.trials(damaged)}
    chunks = folder.chunk_recipes(damaged)
    rebuilt = []
    for path, (number, recipe) in chunks.items():
        if number not in trials and recipe:
            trials[number] = Trial(number, recipe, origin_of(recipe) if number else "baseline")
            rebuilt.append(trials[number])
        elif number not in trials or recipe not in (None, trials[number].recipe):
            raise UserError(
                f"{folder.shown(path)} belongs to no trial that the folder lists. Restore trials.parquet and "
                f"journal/, or delete outputs/*-{number:05}-* to decode them again, or choose another --out."
            )
    has_results = folder.has_results(damaged)
    if damaged or rebuilt or not has_results or manifest.chunks not in (None, len(chunks)):
        manifest.concluded = None
    if not manifest.timings.keys() <= trials.keys():  # A new recipe may get the number of a lost trial.
        manifest.forget_timings()
    folder.write_manifest(manifest)  # First, so that a repair that is interrupted leaves it unfinished.
    for path in damaged:
        folder.remove(path)
    for trial in rebuilt:
        folder.write_trial(trial)
    repairs = [f"{folder.shown(path)} was damaged, and is made again." for path in damaged]
    if rebuilt:
        repairs.append(
            f"the record of {len(rebuilt)} trials was lost, and is rebuilt from their outputs. One that lies "
            "outside the space is no finalist until a Tuner of yours asks for it again."
        )
    return repairs
