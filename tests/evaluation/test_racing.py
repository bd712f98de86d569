from dataclasses import replace
from itertools import pairwise

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from maskfront.config.spec import Racing, read_spec
from maskfront.engine.request import Work
from maskfront.errors import UserError
from maskfront.evaluation import metrics
from maskfront.evaluation.archive import ParetoArchive
from maskfront.evaluation.cost_model import CostModel
from maskfront.evaluation.racing import Race, rungs
from maskfront.records.rows import Output, Trial
from maskfront.sweeps.planning.planner import make_plan

ITEMS, RACING = 200, Racing(quality=0.04, cost=0.05, risk=0.1)


def entrant(wrong, seconds):
    """It fails the items in `wrong`."""
    return np.array([np.isin(np.arange(ITEMS), wrong), np.full(ITEMS, seconds)], float)


def outcomes(losses, rivals, orders=300):
    """For each of many orders of the items, who stops the trial and when."""
    rng, found = np.random.default_rng(0), []
    for order in (rng.permutation(ITEMS) for _ in range(orders)):
        race = Race(RACING, ["quality", "latency"], {at: one[:, order] for at, one in enumerate(rivals)})
        verdicts = ((race.winner(losses[:, order[:size]]), size) for size in list(rungs(16, ITEMS))[:-1])
        found.append(next((one for one in verdicts if one[0] is not None), (None, ITEMS)))
    return found


@given(st.integers(1, 100), st.integers(1, 2000))
def test_the_chunks_grow_and_end_with_all_items(first, items):
    sizes = list(rungs(first, items))
    chunks = [after - before for before, after in pairwise([0, *sizes])]
    assert sizes[-1] == items
    assert min(chunks) > 0
    assert chunks[:-1] == sorted(chunks[:-1])


@pytest.mark.parametrize(
    ("settings", "margin", "tolerance"),
    [([], 0.03, 0.015), ([], 0.2, 0.04), (["recommend=best"], 0.2, 0), (["racing.quality=0.1"], 0.03, 0.1)],
)
def test_the_tolerance_in_quality_follows_what_the_user_asks_for(settings, margin, tolerance):
    assert read_spec("demo", settings).race_within(margin).quality == tolerance


def test_a_trial_that_is_clearly_beaten_stops_early_and_names_its_winner():
    rivals = [entrant(range(150), 0.1), entrant(range(20), 1)]
    winners, sizes = zip(*outcomes(entrant(range(120), 2), rivals, 30), strict=True)
    assert set(winners) == {1}
    assert np.median(sizes) == 16


@pytest.mark.parametrize("losses", [entrant(range(190), 0.5), entrant([], 9)], ids=["fastest", "best"])
def test_a_trial_that_leads_far_in_one_objective_runs_on(losses):
    assert set(outcomes(losses, [entrant(range(80), 1)], 30)) == {(None, ITEMS)}


def test_a_trial_at_the_edge_of_the_tolerance_of_many_rivals_is_stopped_within_the_risk():
    rivals = [entrant(range(20 * at, 20 * at + 20), 1) for at in range(10)]
    stops = [winner is not None for winner, _ in outcomes(entrant(range(0, 192, 16), 3), rivals)]
    assert 0 < np.mean(stops) <= RACING.risk


def test_item_losses_average_to_the_figures_of_the_trial():
    rng, alone, loaded = np.random.default_rng(0), CostModel({"passes": 0.3}), CostModel({"rows": 0.01})
    outputs = [
        Output(0, "search", str(item), repeat, "", [], 0, work, {}, {"quality": float(rng.integers(2))}, "")
        for item in range(7)
        for repeat in range(3)
        for work in [Work(*rng.integers(1, 9, 3).tolist())]
    ]
    names = ["quality", "pass@2", "passes", "steps", "latency", "throughput"]
    known = metrics.means(outputs, [2]) | metrics.estimates(outputs, alone, loaded)
    costs = [known["passes"], known["steps"], known["latency_est_s"], 1 / known["throughput_est_rps"]]
    losses = metrics.item_losses(outputs, names, alone, loaded)
    assert losses.shape == (6, 7)
    assert losses.mean(1) == pytest.approx([1 - known["quality"], 1 - known["pass@2"], *costs])


def test_a_stopped_trial_is_no_finalist_and_stops_no_other():
    plan = make_plan(read_spec("demo", ["constraints={quality: {min: 0.5}}"]), None)
    poor, winner, lucky = (
        Trial(at, plan.first[at].key, "search", status, figures={"quality": quality, "latency_est_s": time})
        for at, (status, quality, time) in enumerate(
            [("complete", 0.4, 1), ("complete", 0.9, 2), ("stopped", 1, 3)]
        )
    )
    assert ParetoArchive(plan, [poor, lucky]).rivals() == []
    assert ParetoArchive(plan, [poor, winner, lucky]).finalists() == [winner]
    outside = replace(winner, recipe=plan.first[1].model_copy(update={"length": 8}).key)
    assert [*map(ParetoArchive(plan).is_contender, (poor, winner, lucky, outside))] == [
        False,
        True,
        False,
        False,
    ]


def test_racing_is_on_unless_switched_off_or_an_objective_is_no_mean():
    def race(*settings):
        return read_spec("demo", settings).race

    assert race() == race("racing=true") == Racing()
    assert race("racing.first=40") == Racing(first=40)
    assert race("racing=false") is race("objectives=[quality, latency_p95]") is None
    with pytest.raises(UserError, match=r"racing.*cannot be raced on latency_p95"):
        race("racing=true", "objectives=[quality, latency_p95]")
    with pytest.raises(UserError, match=r": racing\.frist: unknown key 'frist'\. Did you mean 'first'"):
        race("racing.frist=3")
    with pytest.raises(UserError, match="racing: should be true, false or a mapping"):
        race("racing=off")
