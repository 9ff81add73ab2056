"""Green is granted only for fresh data that was judged, and a structure that stays without it tells someone."""

import pytest
from msgspec.structs import replace

import stories
from clouds import Cloud
from parcels import samples
from spanward.edge.pipeline import Pipeline
from spanward.indicators.spans import Layout, Span
from spanward.replaying import events_of, replay
from spanward.settings import Structure
from spanward.times import DAY_NS, HOUR_NS
from spanward.wire.frames import Framer
from spanward.wire.messages import Fault as Found
from spanward.wire.messages import Served
from spanward_cloud.background import Outage
from spanward_cloud.feeds.heartbeat import HeartbeatFeed
from spanward_cloud.feeds.notify import Notifier
from spanward_cloud.settings import Heartbeat, Notify
from spanward_sim.scenario import Fault

GREEN, NODES = "no change detected", [f"n{number}" for number in range(1, 6)]
END_NS = stories.START_NS + 129 * HOUR_NS


@pytest.fixture(scope="module")
def hour(model):
    """The events of a healthy hour that ends at `END_NS`."""
    return list(events_of(stories.recorded(128, 129, every_min=10), Pipeline(model)))


def live(folder, model, hour, now_ns=END_NS):
    cloud = Cloud(folder, model, [Structure("a")], now_ns)
    cloud.gateway(structures={"a": Served(model.id)}, clock_ns=END_NS)
    cloud.send(hour, dict.fromkeys(NODES, END_NS))
    return cloud


def test_green_lasts_half_an_hour_by_the_wall_clock_though_frames_keep_coming(tmp_path, model, hour):
    cloud, states = live(tmp_path, model, hour), []
    for _ in range(32):
        cloud.tick(60)
        cloud.send(heard_ns=dict.fromkeys(NODES, cloud.now_ns))
        states.append(cloud.status().state)
    assert states == [GREEN] * 30 + ["cannot tell"] * 2
    assert cloud.status().reason == "the latest judged data is from 2025-06-07 09:00:00 UTC"


def test_an_old_backlog_is_not_green(tmp_path, model, hour):
    assert live(tmp_path, model, hour, END_NS + DAY_NS).status().state == "cannot tell"


def test_stamps_that_stand_still_are_not_heard(tmp_path, model, hour):
    cloud = live(tmp_path, model, hour)
    for _ in range(13):
        cloud.tick(10)
        cases = cloud.send(heard_ns=dict.fromkeys(NODES, END_NS))
    assert (cloud.status().state, cloud.status().nodes[0].condition) == ("cannot tell", "its time stamps stand still")
    assert ["time stamps stand still" in case.alarm.finding.message for case in cases] == [True]


def test_a_record_from_the_future_hides_no_stuck_sensors(tmp_path, model, hour):
    cloud = live(tmp_path, model, hour)
    cloud.tick(600)
    cloud.stream(replace(t, start_ns=t.start_ns + 6 * HOUR_NS) for t in stories.recorded(129, 129 + 1 / 6, 10))
    assert "dated in the future" in cloud.status().reason
    cloud.tick(1800)
    cloud.stream(stories.recorded(129 + 1 / 6, 129 + 4 / 6, 10, faults=tuple(Fault(node, "stuck") for node in NODES)))
    assert cloud.status().state == "cannot tell"
    assert [case.alarm.finding.key for case in cloud.tick()] == ["stuck"] * 5


def test_a_present_that_was_misdated_gives_way_to_the_right_date(tmp_path, model, hour):
    cloud = Cloud(tmp_path, model, [Structure("a")], END_NS)
    cloud.gateway(structures={"a": Served(model.id)}, clock_ns=END_NS + DAY_NS)
    cloud.stream(stories.recorded(152, 153, every_min=10))
    cloud.gateway(structures={"a": Served(model.id)}, clock_ns=END_NS)
    cloud.send(hour, dict.fromkeys(NODES, END_NS))
    assert (cloud.status().state, cloud.status().assessment.time_ns) == (GREEN, END_NS)


def test_a_slow_clock_of_the_cloud_misfiles_nothing_and_is_named(tmp_path, model, hour):
    cloud, frames = live(tmp_path, model, hour, END_NS - 2 * DAY_NS), Framer(1).frames(stories.recorded(128, 128.02))
    cloud.ingest.take([samples(frames)], cloud.now_s, cloud.now_ns)
    assert (cloud.status().state, cloud.database.connection.execute("SELECT fit FROM packs").fetchone()[0]) == (
        GREEN,
        0,
    )
    assert cloud.problems()["Clocks"].startswith("the cloud's is 2 days behind that of gateway g")


def test_frames_that_are_filed_as_misdated_are_a_problem(tmp_path):
    cloud = Cloud(tmp_path, now_ns=END_NS - 2 * DAY_NS)
    cloud.ingest.take([samples(Framer(1).frames(stories.recorded(128, 128.02)))], cloud.now_s, cloud.now_ns)
    assert "ahead of the cloud's clock" in cloud.problems()["Dates of a"]


@pytest.mark.parametrize(
    ("faulty", "spans", "reason"),
    [
        ("n1 n2", (), "it vibrates as it did when it was commissioned; 2 of 5 nodes are left out"),
        ("n1 n2 n3", (), "only 2 of its 5 commissioned nodes are judged"),
        ("n1", ("n1 n2", "n3 n4", "n5"), "it vibrates"),
        ("n5", ("n1 n2", "n3 n4", "n5"), "nothing recent has been judged of span 3"),
    ],
)
def test_green_takes_half_the_nodes_and_every_span(model, faulty, spans, reason):
    monitor = replay(stories.recorded(128, 129, every_min=10), model).monitor
    layout = Layout(tuple(Span(tuple(nodes.split()), number) for number, nodes in enumerate(spans, 1)))
    monitor.present.baseline = replace(model.baseline, layout=layout)
    for node in faulty.split():
        monitor.present.sensors[node].take(node, Found("noisy", "it is noisy"), END_NS)
    assert monitor.status().reason.startswith(reason)
    assert (monitor.status().state == GREEN) == reason.startswith("it vibrates")


def test_a_day_without_green_tells_whoever_relies_on_it_across_a_restart(tmp_path, model, hour, webhook):
    def kinds_after(cloud, hours):
        cloud.now_s += 3600 * hours
        cloud.gateway()
        cloud.send(heard_ns=dict.fromkeys(NODES, cloud.now_ns))
        return [case.alarm.finding.kind for case in cloud.tick()]

    assert kinds_after(live(tmp_path, model, hour), 1) == []
    cloud = Cloud(tmp_path, model, [Structure("a")], END_NS + 2 * HOUR_NS)
    assert (kinds_after(cloud, 22), kinds_after(cloud, 1.1)) == ([], ["status"])
    settings = Notify(f"json://127.0.0.1:{webhook.server_port}/", kinds=("structural",))
    Notifier.of(settings, None).step(cloud.database, cloud.now_ns + 10**11)
    assert webhook.titles("/") == ["ALARM: a, status"]
    assert "not been green since 2025-06-07 10:00:00 UTC. It is at 'cannot tell'" in webhook.messages[0]["message"]
    cloud.stream(stories.recorded(153, 154, every_min=10))
    assert (cloud.tick(), cloud.status().state) == ([], GREEN)


def test_so_does_a_day_at_watch(tmp_path, model, hour):
    cloud = Cloud(tmp_path, model, [Structure("a", fresh_s=1e9, silence_s=1e9)], END_NS)
    cloud.gateway()
    cloud.send(hour, dict.fromkeys(NODES, END_NS))
    assessor = cloud.ingest.monitors["a"].present.assessor
    assessor.assessment = assessor.assessment._replace(warning="a mode is no longer found")
    *_, (case,) = (cloud.tick(later_s) for later_s in (1, 1, 86_400))
    assert case.alarm.finding.message.endswith("It is at 'watch': a mode is no longer found.")


def test_the_heartbeat_stops_when_no_alarm_could_be_raised_or_told(tmp_path, webhook):
    def beats():
        before = webhook.heartbeats
        HeartbeatFeed(Heartbeat(f"http://127.0.0.1:{webhook.server_port}/SECRET"), cloud.snapshot).step(cloud.database)
        return webhook.heartbeats - before

    cloud = Cloud(tmp_path)
    for part, expected in (("InfluxDB", 1), ("MQTT", 0), ("Disk", 0), ("Notification 2", 0)):
        cloud.snapshot.problems = {part: "it is down"}
        assert beats() == expected
    cloud.snapshot.problems, webhook.working = {}, False
    with pytest.raises(Outage, match=r"^127.0.0.1 did not take the heartbeat \(Service Unavailable\)$"):
        beats()
    cloud.snapshot._renewed_s, webhook.working = -1e9, True
    assert beats() == 0
