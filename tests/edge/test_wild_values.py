"""A few wild values are masked. Many are a fault, and an impact is neither."""

import numpy as np
import pytest

import stories
from spanward.edge.collector import intervals_of
from spanward.edge.pipeline import Pipeline
from spanward.edge.sensors.wild import masked
from spanward.identification import identify_modes
from spanward.replaying import events_of, replay
from spanward.wire.messages import IntervalResult
from spanward_sim.scenario import Shock
from strangers import Stranger


def wild_at(*samples, size_g=1.5):
    def spoil(values_g, random):
        values_g[0, [*samples]] += size_g
        return values_g

    return spoil


def one_channel(spoil, until_h=2):
    return [trace for trace in Stranger(nodes=2, gravity_g=1).records(0, until_h, spoil=spoil) if trace.node == "s1"]


@pytest.mark.parametrize("samples", [(30_000,), (0,), (59_999,), (149, 150), (700, 9000, 41_234)])
@pytest.mark.parametrize("size_g", [0.03, -1.0, 500.0])
def test_the_modes_are_those_of_the_clean_record(samples, size_g):
    clean, found = (identify_modes(one_channel(wild_at(*at, size_g=size_g))) for at in ((), samples))
    assert {round(mode["frequency_hz"]) for mode in clean.modes} == {2, 6, 11}
    found_hz = np.array([mode["frequency_hz"] for mode in found.modes])
    assert max(np.abs(found_hz / mode["frequency_hz"] - 1).min() for mode in clean.modes) < 1e-3
    assert found.notes == [f"node s1 has {len(samples)} wild value{'s' * (len(samples) > 1)} masked"]


def test_a_wild_value_at_the_edge_of_a_gap_is_masked():
    (whole,) = one_channel(wild_at(20_010))
    (interval,) = intervals_of([whole.part(0, 20_011), whole.part(25_000, 60_000)])
    assert np.nanmax(masked(interval.nodes[0]).signal.values_g) < 1.01


def test_the_pipeline_keeps_the_channel():
    traces = Stranger().records(0, 2, spoil=wild_at(30_000))
    (interval,) = (event for event in events_of(traces, Pipeline()) if isinstance(event, IntervalResult))
    assert [(health.fault, health.masked) for health in interval.nodes][:2] == [(None, 0), (None, 1)]
    assert {round(mode.frequency_hz) for mode in interval.modes if "s1_z" in mode.shape} == {2, 6, 11}


@pytest.mark.parametrize(("samples", "hours"), [((30_000,), 10), (range(1000, 60_000, 9000), 4)])
def test_a_sensor_that_keeps_glitching_is_named(samples, hours):
    assert not replay(one_channel(wild_at(*samples), hours - 2)).alarms
    (alarm,) = replay(one_channel(wild_at(*samples), hours)).alarms.values()
    assert (alarm.finding.kind, alarm.finding.key) == ("sensor", "glitching")


@pytest.mark.parametrize("peak_g", [0.1, 0.5, 1.5, 5])
def test_a_simulated_impact_is_not_masked(peak_g):
    (interval,) = intervals_of(stories.recorded(8, 9, shocks=(Shock("impact", 8.08, peak_g, 44),)))
    assert [masked(signal).values for signal in interval.nodes] == [0] * 5


def test_a_sharp_impact_that_barely_rings_is_not_masked():
    def struck(values_g, random):
        values_g[0, 30_000] += 2
        values_g[0, 30_001:30_301] += 0.03 * np.exp(-np.arange(300) / 60) * np.sin(0.4 * np.arange(300))
        return values_g

    (interval,) = intervals_of(one_channel(struck))
    assert masked(interval.nodes[0]).values == 0
