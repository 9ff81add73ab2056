"""An alarm that has grown is shown, and counts, from when it grew."""

import time

import pytest

import stories
from clouds import Cloud, ask
from spanward.recordings.recording import Recording
from spanward.times import HOUR_NS, SECOND_NS, from_iso, readable
from spanward.wire.messages import ShockEvent
from spanward_cloud.lifecycle import Action, Outcome
from spanward_cloud.models import choices, periods, planning
from spanward_cloud.settings import Training
from spanward_sim.scenario import Damage

BASELINE_NS = stories.START_NS + 132 * HOUR_NS
WORSE_NS = BASELINE_NS + 16 * HOUR_NS


def act(cloud, action, **details):
    with cloud.database.transaction():
        cloud.database.cases.act(cloud.database.cases.live()[0], time.time_ns(), "operator", action, "why", **details)
    return cloud.tick()[0]


@pytest.fixture
def grown(tmp_path, model):
    """A new baseline is begun under an open alarm, and 16 hours later the damage grows."""
    cloud = Cloud(tmp_path / "cloud", model)
    cloud.stream(stories.recorded(118, 120), raw=["n3", "n4"])
    cloud.stream(stories.later(12, damage=stories.DAMAGE), raw=["n3", "n4"])
    choices.start_baseline(cloud.database, "a", BASELINE_NS, None, Training(), "operator", "Accepted as it is")
    cloud.stream(stories.recorded(132, 148, damage=stories.DAMAGE), raw=["n3", "n4"])
    assert len(planning.progress(cloud.database, "a").intervals) == 8
    cloud.stream(stories.recorded(148, 180, damage=(Damage(44, 0.5),)), raw=["n3", "n4"])
    return cloud


def test_growth_holds_up_a_new_baseline_until_it_is_explained(grown):
    assert all(row.end_ns < WORSE_NS for row in planning.progress(grown.database, "a").intervals)
    act(grown, Action.CLOSE, outcome=Outcome.PLANNED_WORKS)
    assert len(planning.progress(grown.database, "a").intervals) == 24


def test_the_evidence_is_that_of_the_latest_raising(grown, tmp_path):
    (case,) = grown.tick()
    assert case.alarm.raised_ns < BASELINE_NS < WORSE_NS < case.grew_ns
    assert (case.grew_ns - 1200 * SECOND_NS, case.grew_ns + 600 * SECOND_NS) in grown.database.wanted("a", 200)
    with grown.console() as url:
        route = f"{url}/api/alarms/{case.alarm.id}"
        before, after = ask(f"{route}/spectra")[1]
        (tmp_path / "evidence.zip").write_bytes(ask(f"{route}/evidence.zip")[1])
        assert from_iso(ask(route)[1]["alarm"]["grew_at"]) == case.grew_ns
        assert f"raised anew<dd>{readable(case.grew_ns)[:16]}" in ask(f"{url}/alarms/{case.alarm.id}")[1].decode()
    assert from_iso(before["end"]) < case.alarm.raised_ns
    assert from_iso(after["end"]) == case.grew_ns
    assert max(trace.end_ns for trace in Recording([tmp_path / "evidence.zip"])) == pytest.approx(case.grew_ns, abs=1e7)


def test_a_second_impact_is_asked_for_and_suspect_and_unshelving_does_not_move_it(tmp_path):
    cloud, second_ns = Cloud(tmp_path), stories.START_NS + 2 * HOUR_NS
    cloud.send([ShockEvent("n1", "z", stories.START_NS, 1.0, 9.0)])
    assert not periods.labels(cloud.database, "a", second_ns - HOUR_NS).suspect
    cloud.send([ShockEvent("n1", "z", second_ns, 1.0, 9.0)])
    assert periods.labels(cloud.database, "a", second_ns - HOUR_NS).suspect
    assert cloud.database.wanted("a", 1) == [(second_ns - 60 * SECOND_NS, second_ns + 120 * SECOND_NS)]
    act(cloud, Action.SHELVE, until_ns=time.time_ns() + HOUR_NS)
    assert act(cloud, Action.UNSHELVE).grew_ns == second_ns
