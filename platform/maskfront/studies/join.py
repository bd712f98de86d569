"""Joins finished sweeps and studies into one result, for `maskfront report A B`."""

from collections.abc import Sequence
from pathlib import Path

from maskfront.errors import UserError
from maskfront.fingerprints import fingerprint
from maskfront.records.folder import SweepFolder, finished_sweep
from maskfront.records.manifest import Manifest
from maskfront.storage import locations
from maskfront.studies.folder import StudyFolder
from maskfront.studies.result import Cell, StudyResult
from maskfront.studies.spec import distinct_names

_SAME_FOR_ANY_SEED = ("name", "seed", "model", "workers", "callbacks", "max_concurrent_trials")


def read_results(paths: Sequence[Path | str]) -> StudyResult:
    """One study as it is, or else all the folders joined."""
    if not paths:
        raise UserError("give at least one folder of a sweep or a study.")
    studies, sweeps = list[StudyResult](), list[SweepFolder]()
    for path in dict.fromkeys(map(locations.parse, paths)):
        folder = StudyFolder(path)
        if folder.exists():
            studies.append(folder.read())
        else:
            sweeps.append(finished_sweep(path))
    if len(studies) == 1 and not sweeps:
        return studies[0]
    joined = StudyResult(name="joined sweeps", state="finished", cells=[])
    for study in studies:
        _add_study(joined, study)
    known = {cell.folder for cell in joined.cells}
    _add_sweeps(joined, [folder for folder in sweeps if folder.location not in known])
    papers = {study.paper for study in studies if study.paper}
    joined.paper = next(iter(papers)) if len(papers) == 1 else None
    if len(papers) > 1:
        joined.warnings.append("The studies quote different papers, so no paper's figures are shown.")
    return joined


def _add_study(joined: StudyResult, study: StudyResult) -> None:
    """A model that is there already is named after the study's folder too, unless it only adds seeds."""
    for cell in study.cells:
        cell.folder = study.location_of(cell.folder)
    clashes = {cell.model for cell in study.cells if any(_clash(cell, other) for other in joined.cells)}
    names = {model: _told_apart(model, str(study.folder), joined) for model in clashes}
    for cell in study.cells:
        cell.model = names.get(cell.model, cell.model)
    for transfer in study.transfers:
        transfer.model = names.get(transfer.model, transfer.model)
        transfer.folders = {task: study.location_of(name) for task, name in transfer.folders.items()}
    joined.cells += study.cells
    tried = [(one.model, one.tasks) for one in joined.transfers]  # As in one study, the first seed's stands.
    joined.transfers += [one for one in study.transfers if (one.model, one.tasks) not in tried]
    joined.warnings += study.warnings


def _clash(cell: Cell, other: Cell) -> bool:
    """Whether two cells would share a table's entry without being different seeds of one experiment."""
    if (cell.model, cell.task) != (other.model, other.task):
        return False
    manifests = (SweepFolder(one.folder).manifest() for one in (cell, other) if one.front)
    return cell.seed == other.seed or len({_experiment(one) for one in manifests if one}) > 1


def _add_sweeps(joined: StudyResult, folders: Sequence[SweepFolder]) -> None:
    """Sweeps count as seeds of one experiment only if nothing but the seed differs."""
    manifests = [manifest for folder in folders if (manifest := folder.manifest())]
    models = distinct_names([manifest.model for manifest in manifests])
    tasks = distinct_names([manifest.spec["task"] for manifest in manifests])
    labels: dict[str, str] = {}
    for folder, manifest, model, task in zip(folders, manifests, models, tasks, strict=True):
        experiment, seed = _experiment(manifest), manifest.spec["seed"]
        rivals = [cell for cell in joined.cells if cell.task == task]
        label = labels.get(experiment)
        if label is None or any((cell.model, cell.seed) == (label, seed) for cell in rivals):
            is_taken = any(cell.model == model for cell in rivals)
            label = labels[experiment] = _told_apart(model, folder.location, joined) if is_taken else model
        joined.cells.append(
            Cell(
                model=label,
                task=task,
                seed=seed,
                folder=folder.location,
                state="finished",
                is_autoregressive=manifest.paradigm == "autoregressive",
                front=folder.front(),
            )
        )


def _experiment(manifest: Manifest) -> str:
    settings = {key: value for key, value in manifest.spec.items() if key not in _SAME_FOR_ANY_SEED}
    return fingerprint(manifest.model_identity, manifest.hardware, settings)


def _told_apart(model: str, location: str, joined: StudyResult) -> str:
    short = f"{model} ({Path(location).name})"
    return f"{model} ({location})" if any(cell.model == short for cell in joined.cells) else short
