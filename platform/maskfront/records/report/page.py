"""Gathers what a sweep's report shows. A new section is a key here and a template in `report.html.jinja`."""

from maskfront.errors import UserError
from maskfront.records.folder import SweepFolder
from maskfront.records.report import plots
from maskfront.records.report.disagreements import disagreements, nearest_rival
from maskfront.records.report.document import asset, render_page
from maskfront.records.report.finalists import finalists, headline
from maskfront.records.report.fronts import FrontPlots
from maskfront.records.report.grid import grid_views
from maskfront.records.report.objectives import objectives, searched
from maskfront.records.report.search import hypervolumes, mechanisms
from maskfront.records.report.selection import cards, decodes
from maskfront.records.report.settings import FEWEST_TRIALS, setting_effects
from maskfront.records.report.steering import steered


def render(folder: SweepFolder) -> str:
    manifest, front = folder.manifest(), folder.front()
    if manifest is None or front is None:
        raise UserError(f"the sweep in {folder.path} has not finished. Run its command again to resume it.")
    trials, replay, goals = folder.trials(), folder.replay(), objectives(front)
    complete, stopped = searched(trials, goals), searched(trials, goals, "stopped")
    front_plots, steering = FrontPlots(front, trials), steered(folder, front, trials)
    context = {
        "front": front,
        "goals": goals,
        "trials": trials,
        "headline": headline(front),
        "rival": nearest_rival(front),
        "finalists": finalists(front),
        "measured_views": front_plots.measured_views(),
        "cards": cards(folder, front, manifest, trials, replay),
        "load_curves": front_plots.load_curves(),
        "grid": grid_views(front, trials),
        "replay": replay,
        "decodes": decodes(replay),
        "steered": steering,
        "timetables": [(each, plots.timetable(each)) for each in steering.profiles] if steering else [],
        # Steered samples disagree everywhere, and the largest differences would flatter them.
        "disagreements": None if steering and steering.leader else disagreements(folder, front),
        "complete": complete,
        "stopped": stopped,
        "estimated_views": front_plots.estimated_views(complete, stopped) if front.search_items else {},
        "effects": setting_effects(folder, front, [*complete, *stopped]),
        "fewest_trials": FEWEST_TRIALS,
        "progress": plots.progress(hypervolumes(complete, goals)) if len(complete) > 1 else None,
        "mechanisms": mechanisms(trials),
    }
    return render_page("report.html.jinja", context, scripts=[asset("selection.js"), asset("replay.js")])
