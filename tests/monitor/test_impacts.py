"""An impact is an alarm however early it comes, and the alarm gives its true peak."""

from itertools import pairwise

import msgspec
import numpy as np
import pytest
from msgspec.structs import replace

import stories
from clouds import Cloud
from parcels import report
from spanward.edge.pipeline import Pipeline
from spanward.edge.state import PipelineState
from spanward.monitor.impact import ImpactWatch
from spanward.recordings.trace import is_clipped
from spanward.replaying import events_of, replay
from spanward.times import FOREVER_NS, HOUR_NS, SECOND_NS
from spanward.wire.frames import Framer
from spanward.wire.messages import ShockEvent
from spanward_sim.scenario import Shock
from stories import START_NS, trace

TIMES_S = np.arange(48_000) / 100


def traffic(size_g=0.05, seed=0):
    """A lorry every 20 s."""
    return stories.bursts(range(5, 480, 20), 480, size=size_g / 1e-4, seed=seed)


def hit(at_s, peak_g, ringing=1.0):
    """One sample at the peak, and a ringing that starts at that share of it."""
    since_s = np.maximum(TIMES_S - at_s, 0)
    values_g = 0.95 * ringing * peak_g * np.exp(-0.8 * since_s) * np.sin(2 * np.pi * 6.3 * since_s)
    values_g[round(100 * at_s)] = peak_g
    return values_g


def quake(at_s, peak_g, seed=1):
    """It grows for twelve seconds."""
    rising = np.maximum(TIMES_S - at_s, 0) / 12
    values_g = stories.resonance(3, 0.2, np.random.default_rng(seed).standard_normal(len(TIMES_S)))
    values_g *= rising**4 * np.exp(-4 * rising)
    return peak_g * values_g / np.abs(values_g).max()


def minutes(*nodes_g, **fields):
    whole = [trace(1 + values_g, node=f"n{number}", **fields) for number, values_g in enumerate(nodes_g, 1)]
    return sorted((piece for each in whole for piece in each.cut(6000)), key=lambda piece: piece.start_ns)


def shocks(traces):
    return [e for e in events_of(traces, Pipeline(analyses_intervals=False)) if isinstance(e, ShockEvent)]


def watched(events):
    watch = ImpactWatch()
    for event in events:
        watch.feel(event)
    return watch


def test_an_earthquake_is_an_alarm_at_once_and_gains_its_peak_at_the_hardest_hit_node():
    nodes_g = traffic(0.002) + quake(300, 1.0), traffic(0.002) + quake(303, 1.38, seed=2)
    (alarm,) = replay(minutes(*nodes_g)).alarms.values()
    assert (alarm.raised_ns - START_NS) / SECOND_NS <= 307  # The peak comes at about 315 s.
    assert (alarm.finding.nodes, "clipped" in alarm.finding.message) == (("n2", "n1"), False)
    assert "Node n2 reached 1.38 g on its z axis" in alarm.finding.message


@pytest.mark.parametrize("at_s", [300.0, 300.2, 300.47, 300.49])
@pytest.mark.parametrize("range_g", [2.04, None])
def test_a_clipped_impact_says_so_wherever_it_falls_in_a_block(at_s, range_g):
    values_g = np.minimum(traffic(0.002) + np.maximum(hit(at_s, 1.5), -1 + 0.01 * hit(at_s, 1.5)), 1.04)
    message = watched(shocks(minutes(values_g, range_g=range_g))).finding.message
    assert "reached 1.04 g" in message
    assert "clipped at node n1" in message


def test_a_coarse_converter_is_not_called_clipped():
    values_g = np.round((traffic() + hit(300, 0.8)) / 0.016) * 0.016
    assert "clipped" not in watched(shocks(minutes(values_g))).finding.message


def test_the_struck_node_is_named_though_its_own_traffic_hides_the_shock():
    struck_g = traffic(0.15) + hit(300, 1.2, ringing=0.08)
    assert not shocks(minutes(struck_g))
    watch = watched(shocks(minutes(struck_g, traffic(0.01) + hit(300, 0.6))))
    assert (watch.finding.nodes, watch.calls) == (("n1", "n2"), 1)
    assert watch.hardest["n1"].peak_g == pytest.approx(1.2, abs=0.01)


def test_the_simulated_impact_is_at_its_true_peak_with_a_model(model):
    traces = list(stories.later(1, shocks=(Shock("impact", stories.COMMISSIONED_H + 0.1, 1.5, 44),)))
    peak_g, node = max((np.abs(t.acceleration_g() - np.median(t.acceleration_g(), 0)).max(), t.node) for t in traces)
    (alarm,) = replay(traces, model).alarms.values()
    clipped = any(is_clipped(t.acceleration_g(), t.range_g).any() for t in traces)
    assert (alarm.finding.nodes[0], "clipped" in alarm.finding.message) == (node, clipped)
    assert float(alarm.finding.message.split("reached ")[1].split()[0]) == pytest.approx(peak_g, abs=0.01)


def test_a_wild_value_after_a_shock_is_not_its_peak():
    values_g = traffic(0.002) + hit(300, 0.8)
    values_g[33_000] = 2.5
    assert watched(shocks(minutes(values_g))).hardest["n1"].peak_g == pytest.approx(0.8, abs=0.01)


def test_a_shock_after_a_pause_in_recording_is_a_new_one():
    first = trace(1 + traffic(0.002) + hit(475, 0.8))
    second = trace(1 + traffic(0.002) + hit(10, 0.7), start_ns=START_NS + 2 * HOUR_NS)
    assert watched(shocks([first, second])).impacts == 2


@pytest.mark.parametrize("longest", [40, 700, 20_000])
def test_neither_the_frames_nor_a_restart_after_each_changes_the_shocks(longest):
    nodes_g = traffic(0.15) + hit(150, 1.2, 0.08), traffic(0.01) + hit(150, 0.6) + quake(190, 1.38)
    whole = [trace(1 + values_g[:24_000], node=f"n{number}") for number, values_g in enumerate(nodes_g)]
    random, pieces, found = np.random.default_rng(0), [], []
    for each in whole:
        edges = np.cumsum([0, *random.integers(1, longest, len(each))]).tolist()
        pieces += [each.part(start, stop) for start, stop in pairwise(edges) if start < len(each)]
    pipeline = Pipeline(analyses_intervals=False)
    for frame in Framer(0).frames(sorted(pieces, key=lambda piece: piece.start_ns)):
        found += [event for event in pipeline.push(frame) if isinstance(event, ShockEvent)]
        stored, pipeline = msgspec.msgpack.encode(pipeline.state()), Pipeline(analyses_intervals=False)
        pipeline.restore(msgspec.msgpack.decode(stored, type=PipelineState))
    assert {event.node for event in found} == {"n0", "n1"}
    assert sorted(found, key=repr) == sorted(shocks(whole), key=repr)


def restarted(values_g, *times_s):
    """At each time the node is away for two seconds, and then reads zero for a quarter of a second."""
    edges = [0, *(100 * time_s for time_s in times_s), len(values_g) + 200]
    values_g = 1 + values_g
    for start in edges[1:-1]:
        values_g[start : start + 25] = 0
    return [replace(trace(values_g).part(start, stop - 200), after_gap=True) for start, stop in pairwise(edges)]


def test_impacts_in_the_first_minutes_just_after_restarts_are_an_alarm():
    assert not shocks(restarted(traffic(0.08), 162, 342))
    watch = watched(shocks(restarted(traffic(0.08) + hit(180, 1.0) + hit(360, 1.6), 162, 342)))
    assert (watch.impacts, watch.hardest["n1"].peak_g) == (2, pytest.approx(1.6, abs=0.01))


@pytest.mark.parametrize("at_s", [0.1, 3, 30, 59, 61, 180])
def test_a_hard_impact_is_an_alarm_however_early(at_s):
    assert watched(shocks(minutes(traffic() + hit(at_s, 1.0)))).hardest["n1"].peak_g == pytest.approx(1, abs=0.06)


@pytest.mark.parametrize("earlier_g", [0.0, 0.2, 0.45, 0.7])
@pytest.mark.parametrize("earlier_s", [29.5, 245])
def test_an_earlier_impact_hides_no_harder_one_and_harder_is_never_quieter(earlier_g, earlier_s):
    def peaks_g(peak_g):
        found = shocks(minutes(traffic() + hit(earlier_s, earlier_g) + hit(300, peak_g) + hit(440, 0.8)))
        return [max(s.peak_g for s in found if 0 < (s.end_ns - START_NS) / 1e9 - at_s < 5) for at_s in (300, 440)]

    for peak_g in (0.8, 1.6, 5.0):
        assert peaks_g(peak_g) == pytest.approx([peak_g, 0.8], abs=0.06)


def test_a_lively_bridge_is_no_impact():
    assert not shocks(minutes(traffic(0.35)))
    assert watched(shocks(minutes(traffic(0.8)))).impacts <= 1


def test_a_much_harder_peak_in_the_same_minute_is_raised_anew_and_has_one_row(tmp_path):
    cloud = Cloud(tmp_path)
    (case,) = cloud.send(shocks(minutes(traffic(0.002) + hit(300, 0.4) + hit(330, 1.6))))
    assert (case.calls, round((case.grew_ns - START_NS) / SECOND_NS)) == (2, 330)
    assert [shock.peak_g for shock in cloud.database.shocks("a", 0, FOREVER_NS)] == [pytest.approx(1.6, abs=0.01)]


def test_the_peak_follows_a_shock_that_overtakes_a_backlog_across_a_restart(tmp_path):
    first = ShockEvent("n1", "z", START_NS, 0.3, 9.0)
    for number, shock in enumerate([first, ShockEvent("n1", "z", START_NS + SECOND_NS, 1.38, 40.0, True, True)]):
        cloud = Cloud(tmp_path)
        cloud.ingest.take([report(9 + number, [shock], after=8 + number)], 0, START_NS)
    (case,) = cloud.tick()
    assert (case.alarm.raised_ns, "reached 1.38 g" in case.alarm.finding.message) == (START_NS, True)


def test_a_sequel_alone_is_no_alarm():
    assert watched([ShockEvent("n1", "z", START_NS, 1.0, 9.0, is_sequel=True)]).finding is None


@pytest.mark.parametrize("fault", ["silent", "clipped", "glitching", "stuck", "gain", "clock"])
def test_no_fault_of_its_sensor_discards_a_shock(fault):
    watch = ImpactWatch()
    watch.feel(ShockEvent("n1", "z", START_NS, 1.0, 9.0), fault)
    assert (f"has a sensor alarm ({fault})" in watch.finding.message) == (fault not in ("silent", "clipped"))


def test_a_faulty_sensor_that_rattles_again_calls_only_if_it_is_harder_or_not_alone():
    watch, calls = ImpactWatch(), []
    for node, hours, peak_g in (("n1", 0, 1.0), ("n1", 1, 1.2), ("n1", 2, 2.0), ("n1", 3, 1.0), ("n2", 3, 0.3)):
        watch.feel(ShockEvent(node, "z", START_NS + hours * HOUR_NS, peak_g, 9.0), "gain" if node == "n1" else None)
        calls.append(watch.calls)
    assert (calls, watch.impacts) == ([1, 1, 2, 2, 3], 4)


def test_nodes_that_upload_in_turn_tell_of_each_impact_once_and_an_earlier_one_is_news():
    told = [("n1", 0), ("n1", 300), ("n2", 0), ("n2", 300), ("n3", -3000)]
    watch = watched(ShockEvent(node, "z", START_NS + at_s * SECOND_NS, 1.0, 9.0) for node, at_s in told)
    assert (watch.impacts, watch.calls) == (3, 3)
