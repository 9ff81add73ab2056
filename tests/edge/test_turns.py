"""However nodes take turns, their records are put together, no healthy node is blamed, and no blow is lost."""

import tracemalloc

import numpy as np
import pytest
from msgspec.structs import replace

import odd_nodes
import stories
from odd_nodes import FROM_NS, arrivals
from spanward.edge.decimation import decimated
from spanward.edge.pipeline import Pipeline
from spanward.edge.sequences import Place
from spanward.monitor import Monitor
from spanward.replaying import replay
from spanward.times import SECOND_NS
from spanward.wire.frames import Framer
from spanward.wire.messages import Gap, IntervalResult


def weighed(frames, model):
    """All that a monitor makes of the frames. The pipeline is restored from its state now and then."""
    pipeline, monitor, outcome = Pipeline(model), Monitor("a"), []
    for number, frame in enumerate(frames):
        if number % 997 == 0:
            state, pipeline = pipeline.state(), Pipeline(model)
            pipeline.restore(state)
        events = pipeline.push_late(frame) if pipeline.place(frame) is Place.LATE else pipeline.push(frame)
        outcome += [monitor.weigh(event, model) for event in events if not isinstance(event, Gap)]
    outcome += [monitor.weigh(event, model) for event in pipeline.finish()]
    raised = {alarm.id: alarm for each in outcome for alarm in each.alarms}
    return [each for each in outcome if isinstance(each.event, IntervalResult)], [*raised.values()], monitor


@pytest.mark.parametrize(
    ("habit", "hours", "blow_s", "nodes_in_each"),
    [
        (odd_nodes.in_turn(3600), 3.5, 11_000, [5] * 4),
        (odd_nodes.in_turn(3600, record_s=1800), 1.6, 5000, [5] * 6),
        (odd_nodes.staggered(7200), 6, 15_800, [1] * 15),
        (odd_nodes.staggered(7200, record_s=540), 6, 15_800, [1] * 15),
        (odd_nodes.triggered(3600, [9010]), 3.5, 9010, [5, 5, 5, 1, 5]),
    ],
)
def test_each_record_is_whole_and_in_time_and_the_blow_is_the_only_alarm(model, habit, hours, blow_s, nodes_in_each):
    intervals, alarms, _ = weighed([frame for _, frame in arrivals(habit, hours, [blow_s])], model)
    assert [(len(each.event.nodes), each.late) for each in intervals] == [(count, False) for count in nodes_in_each]
    assert [(a.finding.kind, a.finding.nodes, (a.raised_ns - FROM_NS) // SECOND_NS - blow_s) for a in alarms] == [
        ("impact", ("n2",), 1)
    ]


@pytest.mark.parametrize("ahead_s", [600, 3600, -1800])
def test_a_node_that_wakes_alone_by_a_wrong_clock_costs_the_others_nothing(model, ahead_s):
    sent = arrivals(odd_nodes.one_clock_off(7200, ahead_s), 11, [36_200 - ahead_s])
    intervals, alarms, _ = weighed([frame for _, frame in sent], model)
    others = [len(each.event.healthy_nodes() - {"n2"}) for each in intervals if not each.late]
    assert others in ([4] * 6, [4, 0, 4, 4, 4, 4, 4])  # Its first record may stand alone, since nobody yet awaits it.
    assert {alarm.finding.nodes for alarm in alarms} == {("n2",)}
    assert "impact" in [alarm.finding.kind for alarm in alarms]


def test_with_nothing_known_of_the_nodes_only_the_first_record_is_split():
    intervals, alarms, _ = weighed([frame for _, frame in arrivals(odd_nodes.in_turn(3600), 2.5, nodes=3)], None)
    assert ([len(each.event.nodes) for each in intervals], alarms) == ([1, 1, 1, 3, 3], [])


@pytest.mark.parametrize("live_first", [False, True])
def test_a_blow_in_a_backlog_is_an_alarm(model, live_first):
    sent = arrivals(odd_nodes.cut_off(1200, live_first), 1.7, [2000])
    intervals, alarms, monitor = weighed([frame for _, frame in sent], model)
    assert [(a.finding.kind, a.finding.key == "silent") for a in alarms] == [("sensor", True), ("impact", False)]
    assert [alarm.finding.kind for alarm in monitor.open_alarms()] == ["impact"]
    assert len(intervals[-1].event.healthy_nodes()) == 5


@pytest.mark.parametrize("every_h", [8, 12, 24])
def test_nodes_that_sleep_for_up_to_a_day_are_judged(model, every_h):
    healthy = replay(stories.recorded(128, 130 + 5 * every_h, 60 * every_h), model)
    assert (healthy.monitor.pause_s("n1"), healthy.alarms) == (3600 * every_h, {})
    assert healthy.monitor.status().state == "no change detected"
    damaged = stories.recorded(128, 130 + 5 * every_h, 60 * every_h, damage=(stories.Damage(44, 0.4),))
    assert replay(damaged, model).monitor.status().state == "alarm"


def test_a_very_fast_node_takes_no_more_memory_than_one_of_a_kilohertz():
    random = np.random.default_rng(0)
    bursts = (
        stories.trace(random.normal(0, 1e-3, (25_600, 3)), 25_600.0, f"n{node}", FROM_NS + at_s * SECOND_NS)
        for at_s in range(0, 1400, 100)
        for node in range(5)
    )
    pipeline = Pipeline()
    pipeline.push(next(frames := Framer(1).frames(bursts)))  # This compiles.
    tracemalloc.start()
    found = [event for frame in frames for event in pipeline.push(frame)]
    peak_bytes = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert sum(isinstance(event, IntervalResult) for event in found) == 2
    assert peak_bytes < 5 * 25e6


def test_decimation_keeps_the_modes_folds_nothing_onto_them_and_ignores_the_cutting():
    times_s = np.arange(4 * 25_600) / 25_600
    whole = stories.trace(0.1 * np.sin(2 * np.pi * 4 * times_s) + np.sin(2 * np.pi * 1030 * times_s), 25_600.0)
    (slow,), pieces = decimated([whole]), [*decimated(whole.cut(11))]
    assert (slow.rate_hz, slow.start_ns, slow.end_ns) == (1024, whole.start_ns, whole.end_ns)
    assert np.abs(np.vstack([piece.counts for piece in pieces]) - slow.counts).max() <= 1
    assert np.abs(slow.acceleration_g()[5:, 0] - 0.1 * np.sin(2 * np.pi * 4 * times_s[::25])[5:]).max() < 2e-3


def test_a_node_whose_data_cannot_be_analysed_is_not_shown_as_working():
    monitor = Monitor("a")
    for at_s in range(0, 5000, 100):
        monitor.present.roster.hear("n1", FROM_NS + at_s * SECOND_NS)
    assert [node.condition for node in monitor.status().nodes] == ["its data is not being analysed"]


def test_a_restart_into_its_own_past_with_the_same_boot_id_is_no_repeat():
    pipeline, frames = Pipeline(), list(Framer(1).frames(stories.trace(np.zeros(3000)).cut(100)))
    for frame in frames:
        pipeline.push(frame)
    assert [pipeline.place(frame) for frame in (frames[0], replace(frames[5], sequence=0))] == [
        Place.REPEAT,
        Place.NEXT,
    ]
