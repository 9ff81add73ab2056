"""An outage belongs to every structure that it darkens, and what was done about one never mutes another."""

import time

import pytest

import stories
from clouds import Cloud
from spanward.edge.pipeline import Pipeline
from spanward.replaying import events_of
from spanward.settings import Structure
from spanward.times import FOREVER_NS, HOUR_NS
from spanward.wire.messages import IntervalResult, NodeHealth, ShockEvent
from spanward_cloud.console.report import report_of
from spanward_cloud.feeds.notify import Notifier
from spanward_cloud.lifecycle import Action, Outcome
from spanward_cloud.settings import Notify
from spanward_sim.scenario import Fault, Shock

FLEET = [Structure(name) for name in ("viaduct", "rail", "far")]


@pytest.fixture
def cloud(tmp_path):
    cloud = Cloud(tmp_path, structures=FLEET, now_ns=time.time_ns())
    hear(cloud, "viaduct", "rail", "far")
    return cloud


def hear(cloud, *structures):
    for name in structures:
        cloud.gateway(gateway := "other" if name == "far" else "g")
        cloud.send(heard_ns={"n1": cloud.now_ns}, structure=name, gateway=gateway)
    return cloud.tick()


def calling(cases):
    return sorted(case.alarm.structure for case in cases if case.needs_attention)


def answer(cloud, action, **details):
    with cloud.database.transaction():
        for case in cloud.database.cases.live():
            cloud.database.cases.act(case, cloud.now_ns, "operator", action, "why", **details)


def test_each_structure_has_its_alarm_and_each_address_one_notification(cloud, webhook):
    def told():
        for path, structures in (("all", ()), ("rail", ("rail",)), ("far", ("far",))):
            settings = Notify(f"json://127.0.0.1:{webhook.server_port}/{path}", structures=structures)
            Notifier.of(settings, None).step(cloud.database, cloud.now_ns)
        return [webhook.titles(path) for path in ("/all", "/rail", "/far")]

    assert cloud.gateway(online=False) == []
    assert cloud.status("rail").reason == "gateway g is offline: check its power and its uplink"
    assert calling(cloud.tick(20)) == ["rail", "viaduct"]
    cloud.tick(10)
    assert told() == told() == [["ALARM: rail and viaduct, link"], ["ALARM: rail, link"], []]
    (story,) = report_of(cloud.database, cloud.current("rail"), 0, cloud.now_ns).alarms
    assert story.alarm.message.startswith("No data from rail since")


def test_the_alarms_outlast_a_restart_and_close_themselves(cloud):
    cloud.gateway(online=False)
    cases = cloud.tick(20)
    again = Cloud(cloud.database.folder, structures=FLEET)
    assert again.tick(5) == again.gateway() == cases
    assert calling(hear(again, "rail")) == ["viaduct"]
    assert hear(again, "viaduct") == []


def test_maintenance_on_one_bridge_shelves_only_its_own_outage(cloud):
    with cloud.database.transaction():
        cloud.database.cases.plan("rail", cloud.now_ns, cloud.now_ns + HOUR_NS, cloud.now_ns, "operator", "Painting")
    cloud.gateway(online=False)
    assert calling(cloud.tick(20)) == ["viaduct"]


@pytest.mark.parametrize("action", [Action.ACKNOWLEDGE, Action.CLOSE])
@pytest.mark.parametrize("nodes_return", [True, False])
def test_an_answered_outage_never_mutes_the_next(cloud, action, nodes_return):
    cloud.tick(130)
    assert calling(hear(cloud, "far")) == ["rail", "viaduct"]
    for _ in range(2):
        answer(cloud, action, outcome=Outcome.PLANNED_WORKS)
        cloud.gateway()
        assert calling(hear(cloud, "far", *["rail", "viaduct"] * nodes_return)) == []
        cloud.gateway(online=False)
        assert calling(cloud.tick(21)) == ["rail", "viaduct"]


def test_a_gateway_that_has_lost_its_nodes_broker_is_an_outage_and_a_restart_is_none(cloud):
    cloud.gateway(online=False)
    assert (cloud.tick(15), cloud.gateway(), cloud.tick(15)) == ([], [], [])
    cloud.gateway(problem="the broker cannot be reached")
    assert cloud.tick(20)[0].alarm.finding.message.endswith("Gateway g is connected: the broker cannot be reached.")


def test_the_clouds_own_outage_shows_on_every_structure(cloud):
    (case,) = cloud.tick(200, "The broker cannot be reached")
    assert [shown.cases for shown in cloud.snapshot.structures()] == [[case]] * 3
    assert [story.alarm.id for story in report_of(cloud.database, cloud.current("rail"), 0, cloud.now_ns).alarms] == [
        case.alarm.id
    ]


@pytest.mark.parametrize("every_h", [2, 8, 12, 24])
@pytest.mark.parametrize("is_planned", [True, False])
def test_a_duty_cycle_is_no_outage_once_it_is_known_and_a_missed_record_is(tmp_path, every_h, is_planned):
    cloud, alarms = Cloud(tmp_path, structures=[Structure("a", every_min=60 * every_h * is_planned)]), []
    cloud.gateway()
    for _ in range(5):
        record = IntervalResult(cloud.now_ns - HOUR_NS // 6, cloud.now_ns, (NodeHealth("n1", None, ()),), ())
        cloud.send([record], {"n1": record.end_ns})
        alarms.append([case.alarm.finding.kind for case in cloud.tick(3600 * every_h)].count("link"))
    assert alarms == ([0] * 5 if is_planned else [1, 1, 0, 0, 0])
    assert "link" in [case.alarm.finding.kind for case in cloud.tick(200)]


def test_a_restart_in_a_pause_changes_nothing(tmp_path, model):
    cloud = Cloud(tmp_path, model)
    cloud.gateway()
    cloud.stream(stories.later(10, faults=(Fault("n1", "stuck"),), shocks=(Shock("impact", 128.1, 1.5, 44),)))
    again = Cloud(tmp_path, model, now_ns=cloud.now_ns + HOUR_NS)
    again.gateway()
    assert again.status() == cloud.status()
    assert [node.healthy for node in again.status().nodes] == [False, True, True, True, True]
    again.tick(3800)
    assert {node.condition for node in again.status().nodes} == {"no data"}


def test_a_gateway_that_vanishes_without_a_word_is_missed(tmp_path):
    cloud = Cloud(tmp_path, structures=[Structure("a", every_min=1440)])
    cloud.gateway(every_s=10)
    cloud.send(heard_ns={"n1": cloud.now_ns})
    assert (cloud.tick(100), calling(cloud.tick(110))) == ([], ["a"])


@pytest.mark.parametrize("spare_runs_model", [True, False])
def test_a_spare_gateway_doubles_nothing_and_takes_over(tmp_path, model, spare_runs_model):
    def counts():
        windows = sum(1 for _ in cloud.database.windows("a", 0, FOREVER_NS))
        return windows, len(cloud.database.intervals.after(0, None)), len(cloud.database.shocks("a", 0, FOREVER_NS))

    traces = list(stories.recorded(128, 129, every_min=10, shocks=(Shock("impact", 128.6, 1.5, 44),)))
    main = list(events_of(traces, Pipeline(model)))
    spare = list(events_of(traces[15:], Pipeline(model if spare_runs_model else None)))  # It began three minutes later.
    cloud = Cloud(tmp_path / "alone", model)
    cloud.send(main)
    expected, cloud = counts(), Cloud(tmp_path, model)
    for minute in range(65):
        since_ns = traces[0].start_ns + minute * HOUR_NS // 60
        for events, name, outbox in ((main, "g", 1), (spare[:-1], "spare", 2)):
            due = [event for event in events if since_ns < event.end_ns <= since_ns + HOUR_NS // 60]
            cloud.send(
                due, {"n1": since_ns}, gateway=name, outbox=outbox, learning=name != "g" and not spare_runs_model
            )
    assert counts() == expected
    assert cloud.ingest.monitors["a"].status().assessment.doubt is None
    assert cloud.problems() == {"Gateways of a": "g and spare both serve it. Each result counts only once."}
    cloud.gateway("g", online=False)
    shock = ShockEvent("n1", "z", since_ns + HOUR_NS, 2.0, 9.0)
    cloud.tick(30)
    assert [case.calls for case in cloud.send([shock], gateway="spare", outbox=2)] == [2]


def test_two_gateways_with_one_id_are_named_and_a_restart_is_not(tmp_path):
    cloud, problems = Cloud(tmp_path), []
    for process in (1, 2, 3, 2):
        cloud.gateway(process=process)
        problems.append(cloud.problems())
    assert problems == [{}, {}, {}, {"Gateway g": problems[-1]["Gateway g"]}]
    assert "two gateways have the id g" in problems[-1]["Gateway g"]
