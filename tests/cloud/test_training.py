import numpy as np
import pytest
from msgspec.structs import replace

import measured
from spanward.errors import InputError
from spanward_cli.commands.train import Preset
from spanward_cli.replaying import replay, results_of
from spanward_cloud.training.gather import gather
from spanward_cloud.training.learn import train
from spanward_cloud.training.presets import PRESETS
from spanward_cloud.training.scoring import Confusion
from spanward_cloud.training.trend import fit_trends
from spanward_sim.scenario import Damage
from stories import bursts, recorded, trace


def hours(first, last, loss=None):
    return list(recorded(first, last, 10, axes="z", damage=(Damage(44, loss),) if loss else ()))


@pytest.fixture(scope="module")
def labelled():
    return hours(6, 10), hours(10, 14, 0.35), hours(14, 16), hours(16, 18, 0.35)


@pytest.mark.parametrize(
    ("preset", "encoding", "least_mcc"),
    [
        ("bands", "spikes", 0.95),
        ("bands", "currents", 0.95),
        ("thesis-segments", "currents", 0.7),
        ("thesis-150", "spikes", 0.7),
        ("thesis-50", "currents", 0.6),
    ],
)
def test_each_pipeline_learns_and_its_alarm_follows(labelled, preset, encoding, least_mcc):
    model = train(*labelled[:2], preset=preset, encoding=encoding)
    scores = (np.array([result.verdict.score for result in results_of(traces, model)]) for traces in labelled[2:])
    assert Confusion.of(*scores).mcc > least_mcc
    healthy, damaged = (replay(traces, model) for traces in labelled[2:])
    assert (healthy.monitor.status().state, damaged.monitor.status().state) == ("no change detected", "alarm")
    assert damaged.assessments[-1].lsnn > 1


def test_a_network_that_learned_nothing_is_no_witness(labelled):
    assert (
        train(labelled[0], [replace(t, start_ns=t.start_ns + 10**15) for t in labelled[0]]).description.responses == {}
    )


def test_the_command_offers_every_preset():
    assert set(Preset) == set(PRESETS)


def test_held_out_windows_are_later_and_share_no_sample(labelled):
    windows, _ = gather(labelled[0], PRESETS["bands"])
    earlier, later = windows.split(0.75)
    assert windows.ends_ns[earlier].max() <= windows.starts_ns[later].min()
    assert len(earlier) > 2.5 * len(later) > 0


def test_too_little_traffic_is_refused():
    with pytest.raises(InputError, match="healthy recording has too little traffic"):
        train([trace(bursts([50]))], [trace(bursts([50]))])


def test_mcc_by_hand():
    confusion = Confusion(healthy=6, false_alarms=1, damaged=4, found=3)
    assert (confusion.mcc, confusion.accuracy) == (pytest.approx((3 * 5 - 1 * 1) / 24), 0.8)


def test_a_trend_separates_slope_wander_and_noise():
    random, times_h, kept = np.random.default_rng(0), np.arange(0, 8000, 2.0), np.exp(-0.2)
    wander = np.zeros(len(times_h))
    for n in range(1, len(wander)):
        wander[n] = kept * wander[n - 1] + 2 * np.sqrt(1 - kept**2) * random.standard_normal()
    warmth = np.sin(times_h / 4)
    (trend,) = fit_trends(times_h, 5 - 3 * warmth + wander + random.standard_normal(len(times_h)), warmth[:, None], 10)
    assert (trend.level, trend.slope, trend.scatter.wander, trend.scatter.noise) == pytest.approx(
        (5, -3, 2, 1), rel=0.15
    )


@pytest.mark.parametrize("number", [1, 2, 3])
def test_the_truss_shows_its_known_peaks(data, number):
    found = np.array(measured.truss_modes_hz(number))
    assert all(np.abs(found / known - 1).min() < 0.015 for known in (2.73, 4.49, 18.0))


def test_the_mast_stays_quiet_in_its_hot_third_week_and_shows_a_drop(data):
    healthy, lowered = measured.mast_third_week(), measured.mast_third_week(0.02)
    assert (healthy["alarm_after_h"], healthy["share_judged"] > 0.9) == (None, True)
    assert 0 < lowered["alarm_after_h"] <= 24


def test_the_alarm_rule_on_a_real_viaducts_scores(data):
    result = measured.viaduct_scores()
    assert result["highest_evidence_on_normal"] < 1
    assert result["share_of_anomalous_in_alarm"] > 0.9
