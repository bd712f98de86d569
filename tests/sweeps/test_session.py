"""An open sweep and a user's own scheduler, on a fake `Backend`."""

import json
import sys
from contextlib import contextmanager
from random import Random

import pytest
from ray import tune
from ray.tune.schedulers import ASHAScheduler, HyperBandScheduler, PopulationBasedTraining

import maskfront
from maskfront.callbacks import SweepCallback
from maskfront.config.spec import read_spec
from maskfront.engine.request import DecodeError
from maskfront.records.folder import SweepFolder
from maskfront.records.rows import Trial
from maskfront.search.tune.service import step
from maskfront.sweeps.hooks import load_hooks
from tests.histories.fakes import FakeBackend, without_ray
from tests.histories.machine import CODE

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")

SPEC = {
    "model": "tiny",
    "task": {"name": "puzzles", "count": 100},
    "items": {"search": 32, "holdout": 8, "timing": 1},
    "baseline": {"length": 16},
    "space": {"block": 16, "cache": "none", "rule": "threshold"},
    "budget": {"trials": 4},
}
WITH_OWN = SPEC | {"space": SPEC["space"] | {"rule": ["threshold", "hasty:Hasty"]}}
OWN, OUTSIDE = {"rule": {"name": "hasty:Hasty"}}, {"rule": {"name": "eb"}}


class Failing(FakeBackend):
    def decoded(self, request):
        if request.recipe.rule.name != "quota":
            raise DecodeError("it took too long")
        return super().decoded(request)


@contextmanager
def faked(kind=FakeBackend):
    with without_ray(kind(1, Random(0)), Random(0)):
        yield


@pytest.fixture
def out(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)
    for name in ("hasty.py", "pace.py"):
        (tmp_path / name).write_text(CODE[name].format(0))
    yield tmp_path / "out"
    forget_own_code()


def forget_own_code():
    for name in ("hasty", "pace"):
        sys.modules.pop(name, None)


def give(session, config, items=32):
    return session.loop.run(step(session.evaluator, config, items, is_given=True))


def is_eligible(session, result):
    return session.evaluator.archive.is_eligible(session.evaluator.trials[result["trial"]])


def test_a_given_rule_is_no_finalist_once_its_code_is_not_hashed(out):
    with faked(), maskfront.open_sweep(WITH_OWN, out) as session:
        own, built_in = give(session, OWN), give(session, OUTSIDE)
        assert is_eligible(session, own)
    with faked(), maskfront.open_sweep(SPEC, out) as session:
        assert (is_eligible(session, own), is_eligible(session, built_in)) == (False, True)


def test_a_rule_that_the_spec_does_not_name_is_refused_without_a_trial(out):
    with faked(), maskfront.open_sweep(SPEC, out) as session:
        assert "the spec does not name 'hasty:Hasty'" in give(session, OWN)["reason"]
        assert len(session.evaluator.trials) == 1


def test_a_trial_whose_record_was_lost_is_eligible_when_it_is_given_again(out):
    with faked(), maskfront.open_sweep(SPEC, out) as session:
        first = give(session, OUTSIDE)
    (out / "trials.parquet").unlink()
    with faked(), maskfront.open_sweep(SPEC, out) as session:
        assert not is_eligible(session, first)
        assert is_eligible(session, give(session, OUTSIDE))


def test_a_rebuilt_trial_keeps_its_origin_so_that_no_default_counts_as_tuned(out):
    with faked():
        maskfront.sweep(SPEC, out=out, progress=False)
    origins = [trial.origin for trial in SweepFolder(out).trials()]
    assert set(origins) == {"baseline", "default", "search"}
    (out / "trials.parquet").unlink()
    with faked():
        maskfront.sweep(SPEC, out=out, progress=False)
    assert [trial.origin for trial in SweepFolder(out).trials()] == origins


@pytest.mark.parametrize(("mend", "left"), [("nothing", 2), ("code", 1), ("timeout", 0)])
def test_a_failed_trial_runs_again_once_its_cause_may_be_gone(out, mend, left):
    spec = WITH_OWN | {"budget": {"trials": 3}}
    with faked(Failing):
        maskfront.sweep(spec, out=out, progress=False)
    if mend == "code":
        (out.parent / "pace.py").write_text("PACE = 100\n")
        forget_own_code()
    with faked():
        longer = ["workers.timeout_seconds=9999"] * (mend == "timeout")
        maskfront.sweep(spec, out=out, overrides=longer, progress=False)
    assert sum(trial.status == "failed" for trial in SweepFolder(out).trials()) == left


def test_a_sweep_searches_a_folder_that_an_own_tuner_has_finished(out):
    heard = []

    class Listener(SweepCallback):
        def on_warning(self, text):
            heard.append(text)

    with faked(), maskfront.open_sweep(SPEC, out) as session:
        give(session, OUTSIDE)
        assert session.confirm().trials == 2
    with faked():
        front = maskfront.sweep(SPEC, out=out, sampler="random", callbacks=Listener(), progress=False)
    assert front.trials == 4
    assert json.loads((out / "sweep.json").read_text())["search"] == {"sampler": "random"}
    assert [heard.count(text) for text in front.warnings] == [1] * len(front.warnings) != []


def test_an_unfinished_trial_of_a_rule_that_is_gone_fails_and_the_sweep_goes_on(out):
    with faked(), maskfront.open_sweep(WITH_OWN, out) as session:
        number = give(session, OWN, 4)["trial"]
    folder = SweepFolder(out)
    folder.write_trial(Trial(number, folder.trials()[number].recipe, "search"))
    (out.parent / "hasty.py").unlink()
    forget_own_code()
    with faked():
        assert maskfront.sweep(SPEC, out=out, progress=False).trials == 4
    gone = folder.trials()[number]
    assert (gone.status, "cannot be built here" in gone.reason) == ("failed", True)


def test_a_scorer_that_times_out_while_it_ranks_is_a_message(out):
    async def rank(item, outputs):
        raise DecodeError("the scorer did not return")

    with faked(), maskfront.open_sweep(SPEC, out) as session:
        give(session, OUTSIDE)
        session.evaluator.scorers.rank = rank
        with pytest.raises(maskfront.UserError, match="the scorer did not return"):
            session.confirm()


def test_a_session_that_has_ended_refuses_work(out):
    with faked(), maskfront.open_sweep(SPEC, out) as session:
        searcher = session.searcher()
    with pytest.raises(maskfront.UserError, match="param_space"):
        searcher.set_search_properties(None, None, {"block": tune.choice([8])})
    for use in (
        lambda: session.trainable,
        session.searcher,
        session.scheduler,
        session.search,
        session.confirm,
    ):
        with pytest.raises(maskfront.UserError, match="Open it again"):
            use()


def test_a_paused_trial_that_a_scheduler_ends_is_stopped_and_not_lost(out):
    with faked(), maskfront.open_sweep(SPEC, out) as session:
        searcher = session.searcher()
        searcher.suggest("baseline")
        result = give(session, searcher.suggest("paused"), items=16)
        searcher.on_trial_complete("paused")
        assert (session.evaluator.trials[result["trial"]].stopped_at, searcher.has_lost_a_trial) == (
            16,
            False,
        )


@pytest.mark.parametrize(
    ("given", "aimed"),
    [
        ({}, ("quality", "max")),
        ({"mode": "min"}, ("quality", "min")),
        ({"metric": "passes"}, ("passes", "min")),
        ({"metric": "passes", "mode": "max"}, ("passes", "max")),
    ],
)
def test_a_scheduler_gets_the_metric_and_mode_that_it_lacks(given, aimed):
    scheduler = load_hooks(read_spec(SPEC), scheduler=ASHAScheduler(**given)).scheduler
    assert (scheduler.metric, scheduler._mode) == aimed


@pytest.mark.parametrize(
    ("hook", "phrase"),
    [
        ({"scheduler": ASHAScheduler(metric="qualty")}, "Did you mean 'quality'"),
        ({"scheduler": ASHAScheduler("item")}, "Did you mean 'items'"),
        ({"scheduler": PopulationBasedTraining(hyperparam_mutations={"block": [8]})}, "PBT"),
        ({"sampler": "nsga"}, "Did you mean 'nsga"),
    ],
)
def test_a_hook_that_could_never_act_is_refused(hook, phrase):
    with pytest.raises(maskfront.UserError, match=phrase):
        load_hooks(read_spec(SPEC), **hook)


@pytest.mark.parametrize(
    ("scheduler", "settings", "items", "phrase"),
    [
        (ASHAScheduler(time_attr="items", max_t=32), [], 32, None),
        (ASHAScheduler(time_attr="items", max_t=20), [], 32, "Give it max_t=32"),
        (ASHAScheduler(), ["aim=front"], 24, "Raise `items.search` past 24"),
        (ASHAScheduler(), ["aim=front"], 25, None),
        (HyperBandScheduler(), [], 32, "Set `max_concurrent_trials`"),
        (HyperBandScheduler(), ["max_concurrent_trials=9"], 32, None),
    ],
)
def test_a_scheduler_that_would_stop_no_trial_or_all_gets_a_warning(scheduler, settings, items, phrase):
    spec = read_spec(SPEC, settings)
    notes = load_hooks(spec, scheduler=scheduler).cautions(spec, items)
    assert [phrase in note for note in notes] == [True] * bool(phrase)


def test_an_optuna_callback_is_told_which_kinds_there_are():
    with pytest.raises(maskfront.UserError, match="ray's Callback or maskfront's SweepCallback"):
        load_hooks(read_spec(SPEC), callbacks=[lambda study, trial: None])
