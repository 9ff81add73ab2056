"""When the cloud trains, on what, and what may replace a model."""

import os
import shutil
import time
from concurrent.futures.process import BrokenProcessPool

import numpy as np
import pytest
from msgspec.structs import replace

import stories
from clouds import ask
from lives import Life
from spanward.errors import InputError
from spanward.indicators import LSNN, MODES
from spanward.learning import baseline_update, retraining
from spanward.settings import Structure
from spanward.times import DAY_NS, HOUR_NS
from spanward.wire.messages import IdentifiedMode, IntervalResult, NodeHealth
from spanward.workers import workers
from spanward_cloud.lifecycle import Action, Outcome
from spanward_cloud.models import choices, jobs, planning, runs
from spanward_cloud.models.cache import ModelCache
from spanward_sim.scenario import Weather
from stories import START_NS


def days(first, last, **bridge):
    return stories.recorded(24 * first, 24 * last, axes="z", **bridge)


@pytest.fixture(scope="module")
def commissioned(tmp_path_factory):
    life = Life(tmp_path_factory.mktemp("life"), commission_days=5, every_days=3)
    life.live(days(0, 4))
    assert life.reason() is None
    life.live(days(4, 5.5))
    assert (life.reason(), life.train()) == ("commissioning", "Version 1 is active")
    life.live(days(5.5, 7.5))
    assert life.reason() is None
    life.live(days(7.5, 9))
    assert life.reason() == "the schedule"
    life.database.close()
    return life.database.folder


@pytest.fixture
def life(commissioned, tmp_path):
    return Life(shutil.copytree(commissioned, tmp_path / "cloud"), commission_days=5, every_days=3)


def close(life, outcome):
    (case,) = life.database.cases.live()
    with life.database.transaction():
        life.database.cases.act(case, time.time_ns(), "operator", Action.CLOSE, "Inspected", outcome=outcome)


def test_a_retrained_model_is_tested_on_later_data_and_its_evidence_carries_on(life):
    assert life.train() == "Version 2 is active"
    first, second = life.registry.versions("a")
    assert first.healthy_ns[-1][1] < second.healthy_ns[-1][1] <= second.tested_ns[0] < second.tested_ns[1]
    assert second.scores.mcc >= second.rival.mcc > 0.5
    life.live(days(9, 9.05))
    status = life.cloud.ingest.monitors["a"].status()
    assert (status.model, status.state, life.reason()) == (second.model, "no change detected", None)


def test_a_worse_network_never_replaces_the_active_one(life, monkeypatch):
    def badly(*given, real=retraining.train_network):
        trained = real(*given[:2], replace(given[2], steps=1), *given[3:])
        return trained._replace(responses=LSNN.learned(life.models.require(life.registry.active("a").model).baseline))

    monkeypatch.setattr(retraining, "train_network", badly)
    life.train()
    first, second = (life.models.require(version.model) for version in life.registry.versions("a"))
    assert np.array_equal(second.tensors["w_in"], first.tensors["w_in"])
    assert life.registry.active("a").settings == {"network_from": first.id}


def test_a_run_that_fails_or_is_overtaken_changes_nothing(life, model):
    def die(_):
        with workers(processes=1) as pool:
            return pool.submit(os._exit, 9).result()

    assert life.train(work=die).startswith("Failed: A process")
    assert (len(life.registry.versions("a")), life.reason()) == (1, None)

    def overtaken(job):
        choices.adopt(life.database, life.models, "a", model, "operator", "")
        return jobs.run(job)

    assert "another model or baseline was chosen" in life.train(work=overtaken)
    assert life.registry.active("a").model == model.id


def test_no_choice_falls_on_a_model_whose_file_is_gone(life, model):
    first = life.registry.active("a")
    choices.adopt(life.database, life.models, "a", model, "operator", "")
    next(life.database.folder.glob(f"models/{first.model}.*")).unlink()
    models = ModelCache(life.database.folder / "models", {})
    for version in (first.number, None):
        with pytest.raises(InputError, match=first.model):
            choices.activate(life.database, models, "a", version, "operator", "")
    assert life.registry.active("a").model == model.id


def test_alarms_are_left_out_and_damage_is_labelled_by_its_finding(life):
    life.live(days(9, 10.5, damage=stories.DAMAGE))
    assert life.reason() is None
    close(life, Outcome.DAMAGE)
    life.live(days(10.5, 16))
    assert life.reason() == "a finding"
    job = planning.job_for(life.database, life.models, "a", life.settings)
    healthy_days, damaged_days = ((np.array(spans)[:, 0] - START_NS) / DAY_NS for spans in (job.healthy, job.damaged))
    assert not ((healthy_days > 8.2) & (healthy_days < 11.5)).any()
    assert (damaged_days < 10.5).sum() > 12
    assert life.train().endswith("is active")


def seasons(baseline, per_k, per_week, warming_k_per_week, bend=0.0):
    """Eight weeks of intervals, with a daily cycle and noise."""
    random, intervals = np.random.default_rng(0), []
    for hour in range(0, 8 * 168, 2):
        warmer_k = warming_k_per_week * hour / 168 + 4 * np.sin(hour * np.pi / 12) + 3 * np.sin(hour / 17)
        modes = tuple(
            IdentifiedMode(
                m.frequency_hz
                * np.exp((per_k + bend * warmer_k) * warmer_k - per_week * hour / 168 + random.normal(0, 0.001)),
                0.01,
                m.shape,
            )
            for m in MODES.learned(baseline).modes
        )
        nodes = (NodeHealth("n1", baseline.environment.reference_c + warmer_k, ()),)
        intervals.append(
            IntervalResult(START_NS + hour * HOUR_NS, START_NS + hour * HOUR_NS + 600 * 10**9, nodes, modes)
        )
    return intervals


@pytest.fixture
def origin(model):
    known, environment = MODES.learned(model.baseline), model.baseline.environment
    modes = tuple(replace(mode, per_k=-0.0007, per_k_sd=0.0002) for mode in known.modes)
    baseline = replace(model.baseline, environment=replace(environment, lag=replace(environment.lag, direct=1.0)))
    return MODES.relearned(baseline, replace(known, modes=modes))


def test_a_warmer_season_is_learned_but_not_the_decay_that_comes_with_it(origin):
    unvouched = np.zeros(8 * 84, bool)
    healthy = baseline_update.updated(origin, seasons(origin, -0.0009, 0, 2), unvouched)
    assert MODES.learned(healthy).modes[0].per_k == pytest.approx(-0.0009, abs=3e-5)
    assert healthy.environment.warmest_c > origin.environment.reference_c + 18
    decayed = baseline_update.updated(origin, seasons(origin, -0.0007, 0.002, 2), unvouched)
    assert MODES.learned(decayed).modes[0].per_k == pytest.approx(-0.0007, abs=5e-5)  # A plain fit would give -0.0013.
    assert decayed.environment.warmest_c < origin.environment.reference_c + 14
    assert baseline_update.slack(decayed, origin)[0] < 0.001


def test_a_bad_thermometer_teaches_nothing(origin):
    intervals = seasons(origin, -0.0007, 0, 0)[:60]
    stuck = [replace(each, nodes=(NodeHealth("n1", 15.0, ()),)) for each in intervals[30:]]
    nodes = [each.nodes[0] for each in retraining.without_bad_thermometers(intervals[:30] + stuck, origin)]
    assert nodes[:30] == [each.nodes[0] for each in intervals[:30]]
    assert (nodes[-1].temperature_c, nodes[-1].fault is None) == (None, False)


def test_the_curve_bends_as_the_cold_comes(origin):
    autumn = seasons(origin, -0.0007, 0, -1.2, bend=2e-5)
    updated = baseline_update.updated(origin, autumn, np.zeros(8 * 84, bool))
    mode, environment = MODES.learned(updated).modes[0], updated.environment
    assert mode.expected(environment, environment.reference_c - 12) == pytest.approx(0.0084 + 0.0029, abs=0.0008)


def test_no_number_of_false_alarms_moves_the_alarm_far(origin):
    gaps = [
        baseline_update.slack(
            baseline_update.updated(origin, seasons(origin, -0.0007, per_week, 0), np.ones(8 * 84, bool)), origin
        )[0]
        for per_week in (0, 0.002, 0.01)
    ]
    assert gaps[0] < 0.0005 < gaps[1] <= max(gaps) <= 2 * baseline_update.MOST_SLACK


def test_a_new_season_calls_for_training(life):
    life.settings = replace(life.settings, every_days=90)
    assert life.reason() is None
    life.live(days(9, 11, weather=Weather(mean_c=25)))
    assert life.reason() == "a new season"


def test_the_registry_steps_back_through_what_was_active(life, model):
    registry = life.registry
    with pytest.raises(InputError, match="no earlier model"):
        registry.roll_back("a", 0, "operator")
    for _ in range(2):
        choices.adopt(life.database, life.models, "a", model, "operator", "")
    steps = []
    for _ in range(2):
        registry.roll_back("a", 0, "operator")
        steps.append(registry.choice("a")[3:5])
    assert steps == [(2, True), (1, True)]
    with pytest.raises(InputError, match="no version 7"):
        registry.promote("a", 7, 0, "operator")


def test_local_workers_end_with_their_block():
    with workers(processes=1) as pool:
        worker, endless = pool.submit(os.getpid).result(), pool.submit(time.sleep, 1000)
    with pytest.raises(BrokenProcessPool):
        endless.result()
    with pytest.raises(ProcessLookupError):
        os.kill(worker, 0)


def test_progress_counts_what_the_trainer_counts_and_names_the_rest(tmp_path):
    life = Life(tmp_path)
    life.live([*days(0, 0.5), *days(14.5, 15)])
    with life.cloud.console() as url:
        (shown,), page = ask(f"{url}/api/models")[1], ask(f"{url}/structures/a")[1].decode()
    assert (shown["days"], shown["possible"], shown["obstacles"]) == (
        pytest.approx(1.34, abs=0.01),
        False,
        ["14 days of pauses"],
    )
    assert "1.3 of 14 days" in page
    assert life.train().endswith("there are 12 over 32 h. Not counted: 14 days of pauses")


def test_a_run_ends_with_the_command_that_began_it(life):
    class Interrupted:
        def as_completed(self, _, submissions):
            begun, _ = next(submissions)
            runs.end_if_abandoned(life.database, begun.run)
            assert life.registry.runs("a", 1)[0].under_way
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        next(runs.train_now(life.database, life.models, [Structure("a")], life.settings, Interrupted(), "test"))
    killed = runs.begin(life.database, life.models, Structure("a"), life.settings, "test", "a request")
    runs.end_if_abandoned(life.database, killed.run)
    assert [bool(run.outcome) for run in life.registry.runs("a", 2)] == [True, True]
    assert life.train() == "Version 2 is active"
