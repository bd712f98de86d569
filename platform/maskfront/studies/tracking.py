"""Finishes a study's run in MLflow. Each sweep nests its own run under it."""

from collections.abc import Callable

from maskfront.records.manifest import Membership
from maskfront.studies.folder import StudyFolder
from maskfront.studies.result import StudyResult
from maskfront.tracking.client import connect, describe, log
from maskfront.tracking.pages import as_description
from maskfront.tracking.sync import study_run


def finish_study_run(result: StudyResult, folder: StudyFolder, warn: Callable[[str], None]) -> None:
    """A tracking server that is down only gives a warning."""
    counts = {state: sum(cell.state == state for cell in result.cells) for state in ("finished", "failed")}
    tags = {"mlflow.note.content": as_description(" ".join(one.advice for one in result.transfers))}
    try:
        client = connect()
        run = study_run(client, Membership(id=result.id, name=result.name))
        log(client, run, {}, {f"sweeps_{state}": count for state, count in counts.items()}, tags)
        for path in (folder.report, folder.manifest):
            client.log_artifact(run, str(path))
        client.set_terminated(run, "FAILED" if result.has_failures else "FINISHED")
    except Exception as error:
        warn(f"MLflow is not up to date ({describe(error)}). Run the same command again to catch it up.")
