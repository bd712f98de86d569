"""Gathers the sections, and binds them with their style and scripts into one page.

Text from a sweep reaches the page in three ways, and each keeps it text: the template escapes it, `tojson`
cannot close its script element, and `plots` escapes what plotly would read as tags.
"""

import base64
import hashlib
from importlib.resources import files

import jinja2
from plotly.offline import get_plotlyjs

from maskfront.errors import UserError
from maskfront.records.folder import SweepFolder
from maskfront.records.report import numbers, plots, shipping
from maskfront.records.report.disagreements import disagreements
from maskfront.records.report.importance import FEWEST_TRIALS, FEWEST_USES, ROUGH_BELOW, importances
from maskfront.records.report.mechanisms import mechanisms
from maskfront.records.report.objectives import objectives, pairs, searched
from maskfront.records.report.progress import hypervolumes
from maskfront.records.report.replay import changes
from maskfront.records.report.steering import steered

_ASSETS = files("maskfront.records.report") / "assets"


def render(folder: SweepFolder) -> str:
    manifest, front = folder.manifest(), folder.front()
    if manifest is None or front is None:
        raise UserError(f"the sweep in {folder.path} has not finished. Run its command again to resume it.")
    trials, replay = folder.trials(), folder.replay()
    goals = objectives(front)
    scored, stopped = searched(trials, goals), searched(trials, goals, "stopped")
    fronts = plots.Fronts(front, trials)
    steering = steered(folder, front, trials)
    scripts = [get_plotlyjs(), *map(_asset, ("plots.js", "replay.js", "copy.js"))]
    return _template().render(
        front=front,
        goals=goals,
        trials=trials,
        recipe=shipping.recipe_yaml(front),
        command=shipping.command(front, manifest, replay),
        views=[
            (fronts.measured(x, y), fronts.estimated(scored, x, y, stopped) if scored else None)
            for x, y in pairs(goals)
        ],
        scored=len(scored) + len(stopped),
        stopped=stopped,
        importances=importances([*scored, *stopped], goals),
        limits={"trials": FEWEST_TRIALS, "uses": FEWEST_USES, "rough": ROUGH_BELOW},
        progress=plots.progress(hypervolumes(scored, goals)) if len(scored) > 1 else None,
        mechanisms=mechanisms(trials),
        steered=steering,
        timetables=[(each, plots.timetable(each)) for each in steering.profiles] if steering else [],
        # Steered samples disagree everywhere, and the largest differences would flatter them.
        disagreements=None if steering and steering.leader else disagreements(folder, front),
        replay=replay,
        changes=changes(replay) if replay else None,
        style=_asset("report.css"),
        scripts=scripts,
        policy=_policy(scripts),
    )


def _template() -> jinja2.Template:
    environment = jinja2.Environment(
        loader=jinja2.FunctionLoader(_asset),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {"figure": numbers.figure, "points": numbers.points, "counted": numbers.counted}
    return environment.get_template("report.html.jinja")


def _asset(name: str) -> str:
    return (_ASSETS / name).read_text(encoding="utf-8")


def _policy(scripts: list[str]) -> str:
    """Only these scripts run, and nothing is fetched. plotly styles inline, and saves pictures via blobs."""
    digests = (base64.b64encode(hashlib.sha256(script.encode()).digest()).decode() for script in scripts)
    allowed = " ".join(f"'sha256-{digest}'" for digest in digests)
    return (
        f"default-src 'none'; script-src {allowed}; style-src 'unsafe-inline'; img-src data: blob:; "
        "base-uri 'none'; form-action 'none'"
    )
