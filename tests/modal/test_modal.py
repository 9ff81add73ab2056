import numpy as np
import pytest
import scipy.signal

from spanward.edge.analysis import analyse
from spanward.edge.collector import intervals_of
from spanward.modal import identify
from stories import resonance, trace

HERTZ, DAMPING = [3.1, 8.4, 14.2], 0.015
SHAPES = np.array([[0.5, 0.9, 1.0, 0.7], [1.0, 0.5, -0.6, -0.9], [0.8, -1.0, 0.3, 0.9]])


def signals(samples=60_000, hertz=HERTZ, traffic=False, rate_hz=100.0):
    random = np.random.default_rng(0)
    busy = np.repeat(random.lognormal(0, 1.5, samples // 300 + 1), 300)[:samples] if traffic else 1
    modes = np.array([resonance(f, DAMPING, busy * random.standard_normal(samples), rate_hz) for f in hertz])
    return SHAPES.T @ modes + 0.02 * random.standard_normal((4, samples))


def frequencies(modes):
    return [mode.frequency_hz for mode in modes]


@pytest.mark.parametrize("traffic", [False, True])
def test_frequency_damping_and_shape(traffic):
    found = identify(signals(traffic=traffic), 100, range(4)).modes
    assert len(found) <= 3 + traffic  # one such record in five shows a second pole on the flank of a peak
    modes = [min(found, key=lambda mode: abs(mode.frequency_hz - hertz)) for hertz in HERTZ]
    assert frequencies(modes) == pytest.approx(HERTZ, rel=0.003)
    assert [mode.damping_ratio for mode in modes] == pytest.approx([DAMPING] * 3, rel=0.25)
    for mode, shape in zip(modes, SHAPES, strict=True):
        np.testing.assert_allclose(mode.shape, shape / shape[np.abs(shape).argmax()], atol=0.03)


def test_one_channel():
    assert frequencies(identify(signals()[:1], 100).modes) == pytest.approx(HERTZ, rel=0.005)


def test_a_short_record():
    assert frequencies(identify(signals(6000), 100).modes) == pytest.approx(HERTZ, rel=0.015)


def test_slow_modes():
    hertz = [0.3, 0.8, 14.2]
    assert frequencies(identify(signals(hertz=hertz), 100).modes) == pytest.approx(hertz, rel=0.015)


def test_gaps_and_a_dead_channel():
    values = signals()
    values[:, 20_000:26_000] = values[0, 40_000:40_003] = np.nan
    values[2] = 1.0
    modes = identify(values, 100, range(4)).modes
    assert frequencies(modes) == pytest.approx(HERTZ, rel=0.004)
    assert np.isnan(modes[0].shape).tolist() == [False, False, True, False]


@pytest.mark.parametrize("shape", [(1, 60_000), (5, 60_000), (3, 4000)])
def test_noise_has_no_modes(shape):
    random = np.random.default_rng(0)
    assert not any(identify(random.standard_normal(shape), 100, range(shape[0])).modes for _ in range(5))


@pytest.mark.parametrize("traffic", [False, True])
def test_a_machine_tone_is_not_a_mode(traffic):
    tone = np.outer([1, 0.3, 0.8, 0.5], np.sin(2 * np.pi * 11.37 * np.arange(60_000) / 100))
    assert frequencies(identify(signals(traffic=traffic) + tone, 100, range(4)).modes) == pytest.approx(
        HERTZ, rel=0.004
    )


def test_clocks_are_aligned_first():
    fine = scipy.signal.resample(signals(), 600_000, axis=1)
    errors = [(0, 0), (0.031, 80e-6), (-0.4, -60e-6), (0.012, 30e-6)]
    skewed = np.array(
        [
            np.interp(np.arange(60_000) * 10 * (1 + drift) + 1000 * offset_s, np.arange(600_000), row)
            for row, (offset_s, drift) in zip(fine, errors, strict=True)
        ]
    )

    def worst_shape_error(modes):
        nearest = [min(modes, key=lambda mode: abs(mode.frequency_hz - hz)) for hz in HERTZ]
        return max(np.abs(m.shape - s / s[np.abs(s).argmax()]).max() for m, s in zip(nearest, SHAPES, strict=True))

    assert worst_shape_error(identify(skewed, 100, range(4)).modes) < 0.05
    assert worst_shape_error(identify(skewed, 100).modes) > 0.3


def test_a_weak_sideways_mode_keeps_its_shape_beside_a_strong_vertical_one():
    random = np.random.default_rng(0)
    modes = np.array([resonance(f, DAMPING, random.standard_normal(60_000)) for f in (4.97, 5.0, 9.0)])
    sideways, vertical = np.outer([0.02, 0, 0.02], SHAPES[0]), np.outer([0, 1, 0.2], SHAPES[1])
    values = np.hstack([sideways, vertical]).T @ modes + 0.002 * random.standard_normal((8, 60_000))

    def vertical_shares(axes):
        return [np.sum(m.shape[4:] ** 2) / np.sum(m.shape**2) for m in identify(values, 100, axes=axes).modes]

    mixed, unmixed = vertical_shares(None), vertical_shares([1] * 4 + [2] * 4)
    assert (unmixed[0] < 0.25, mixed[0] > 0.9) == (True, True)
    assert unmixed[1:] == pytest.approx([1, 0.99], abs=0.003)  # one that truly moves both ways stays as it is


def test_nodes_of_mixed_rates():
    values_g = 0.01 * signals(240_000, rate_hz=400)
    rates_hz = [400, 125, 100, 62.5]
    traces = [
        trace(scipy.signal.resample(row, round(600 * hz)), hz, f"n{hz}")
        for row, hz in zip(values_g, rates_hz, strict=True)
    ]
    pieces = sorted(
        (piece for trace in traces for piece in trace.cut(round(10 * trace.rate_hz))), key=lambda piece: piece.start_ns
    )
    (interval,) = intervals_of(pieces)
    result, _ = analyse(interval, {})
    assert frequencies(result.modes) == pytest.approx(HERTZ, rel=0.004)
    assert len(result.modes[0].shape) == 4
