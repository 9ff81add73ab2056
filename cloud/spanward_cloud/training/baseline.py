"""Learning a baseline from healthy surveys: the modes, their dependence on temperature, and their scatter.

Where the data is too short to say, what is usual for bridges stands in, with the doubt that goes with it.
"""

import math
from collections.abc import Sequence

import numpy as np
from msgspec.structs import replace

from spanward.arrays import Flags, Floats
from spanward.detect.baseline import Baseline, KnownMode, Scatter
from spanward.detect.evidence import HORIZONS_H, modal_evidence
from spanward.detect.thermal import Deck, Lag, follow
from spanward.detect.tracking import match
from spanward.errors import InputError
from spanward.times import HOUR_NS
from spanward.wire.messages import Survey, SurveyedMode
from spanward_cloud.monitor.modes import next_deck, reading_of
from spanward_cloud.training.discovery import recurring_modes, typical
from spanward_cloud.training.trend import MEMORIES_H, Trend, fit_trends, limit_for

_LAGS = [
    Lag(hours, direct) for hours in (0.5, 1, 2, 3, 4, 5, 6.5, 8, 11, 15, 24) for direct in (0.0, 0.25, 0.5)
]
_USUAL_LAG = Lag(4.0, 0.0)
_USUAL_PER_K, _USUAL_PER_K_DOUBT = -5e-4, 7e-4
_USUAL = Scatter(wander=0.002, memory_h=10.0, noise=0.002, offset=0.002)
_LEAST_OFFSET = 4e-4  # what no fortnight can show: creep, moisture, a change in the traffic
_FEWEST_TO_FIT = 12
_FEWEST_FROZEN = 12
_WATCHED_PRESENCE = 0.3
_WATCHED_NOISE = 0.006
_TRAINED_SHARE = 0.7

Tracks = list[list[SurveyedMode | None]]  # by survey, then by mode


def learn_baseline(surveys: Sequence[Survey], false_alarms_per_year: float) -> Baseline:
    """The limit is at least what a baseline from the earlier surveys needed to stay quiet on the later ones."""
    baseline = _fit(surveys, false_alarms_per_year)
    cut = int(len(surveys) * _TRAINED_SHARE)
    if cut < _FEWEST_TO_FIT:
        return baseline
    try:
        earlier = _fit(surveys[:cut], false_alarms_per_year)
    except InputError:
        return baseline
    readings, deck, largest = [], None, 0.0
    for number, survey in enumerate(surveys):
        deck = next_deck(deck, survey, earlier)
        if number >= cut and (deck is None or earlier.knows(deck)):
            readings.append(reading_of(survey, earlier, deck)[0])
            readings = [old for old in readings if survey.end_ns - old.time_ns < HORIZONS_H[-1] * HOUR_NS]
            largest = max(largest, float(np.nan_to_num(modal_evidence(readings, earlier).evidence).max()))
    return replace(baseline, limit=max(baseline.limit, 1.15 * largest * earlier.limit))


def _fit(surveys: Sequence[Survey], false_alarms_per_year: float) -> Baseline:
    measured = [survey for survey in surveys if survey.temperature_c() is not None]
    has_thermometer = 2 * len(measured) > len(surveys)
    surveys = measured if has_thermometer else surveys
    thawed = ~_frozen(_decks(surveys, _USUAL_LAG)) if has_thermometer else np.ones(len(surveys), bool)
    if thawed.sum() < min(_FEWEST_TO_FIT, len(surveys)):
        raise InputError("nearly all of the recording is from frost. Add some days above freezing.")
    recurring = [
        mode for mode, _ in recurring_modes([s for s, keep in zip(surveys, thawed, strict=True) if keep])
    ]
    hertz, shapes = [mode.frequency_hz for mode in recurring], [mode.shape for mode in recurring]
    tracks = [match(hertz, shapes, survey.modes, 0.08) for survey in surveys]
    # Once the effect of temperature is roughly known, close modes can be told apart and tracked again.
    baseline = _from_tracks(surveys, tracks, has_thermometer, false_alarms_per_year)
    decks_c = (
        [deck.deck_c for deck in _decks(surveys, baseline.lag)] if baseline.lag else [None] * len(surveys)
    )
    tracks = [
        [found[1] if found else None for found in baseline.track(survey.modes, deck_c)]
        for survey, deck_c in zip(surveys, decks_c, strict=True)
    ]
    return _from_tracks(surveys, tracks, has_thermometer, false_alarms_per_year)


def _decks(surveys: Sequence[Survey], lag: Lag) -> list[Deck]:
    deck = None
    return [deck := follow(deck, lag, survey.end_ns, survey.temperature_c() or 0.0) for survey in surveys]


def _frozen(decks: Sequence[Deck]) -> Flags:
    return np.array([deck.may_be_frozen for deck in decks])


def _from_tracks(
    surveys: Sequence[Survey], tracks: Tracks, has_thermometer: bool, false_alarms: float
) -> Baseline:
    times_h = np.array([(survey.end_ns - surveys[0].end_ns) / HOUR_NS for survey in surveys])
    logs = np.array(
        [[math.log(mode.frequency_hz) if mode else np.nan for mode in track] for track in tracks]
    ).T
    if has_thermometer:
        decks = [_decks(surveys, lag) for lag in _LAGS]
        frozen = _frozen(decks[_LAGS.index(_USUAL_LAG)])
        candidates_c = np.array([[deck.deck_c for deck in series] for series in decks]).T
    else:
        frozen = np.zeros(len(surveys), bool)
    numbers = [n for n, series in enumerate(logs) if np.isfinite(series[~frozen]).any()]
    if not numbers:
        raise InputError(
            "no mode of vibration stands out from the noise. Record under traffic, or nearer mid-span."
        )
    logs = logs[numbers]
    clean = np.array([_without_outliers(np.where(frozen, np.nan, series)) for series in logs])
    presences = np.isfinite(logs[:, ~frozen]).mean(axis=1)
    if not has_thermometer:
        candidates_c = _hidden_temperature(clean[presences >= min(0.5, presences.max())])[:, np.newaxis]
    references_c = candidates_c[~frozen].mean(axis=0)
    regressors = candidates_c - references_c
    if not has_thermometer and (presences >= 0.5).sum() < 3:
        regressors = 0 * regressors  # with so few modes, each would explain itself
    choice, own_trends = _trends(times_h, clean, regressors, presences, has_thermometer)
    decks_c, reference_c = candidates_c[:, choice], float(references_c[choice])
    trends = _pooled(own_trends, clean, regressors[:, choice], float(np.ptp(times_h)), presences)
    residuals = logs - [trend.level + trend.slope * regressors[:, choice] for trend in trends]
    knows_frost = bool(frozen.sum() >= _FEWEST_FROZEN)
    loudest = max(_WATCHED_NOISE, trends[presences.argmax()].scatter.noise)
    modes = []
    for number, trend, presence, residual in zip(numbers, trends, presences, residuals, strict=True):
        usual = typical(
            [mode for track, ice in zip(tracks, frozen, strict=True) if (mode := track[number]) and not ice]
        )
        watched = presence >= min(_WATCHED_PRESENCE, 0.7 * presences.max()) and trend.scatter.noise <= loudest
        frost = _frost(residual[frozen], -np.minimum(decks_c[frozen], 0)) if knows_frost else (0.0, 0.0)
        modes.append(
            KnownMode(
                math.exp(trend.level),
                usual.damping_ratio,
                usual.shape,
                float(presence),
                trend.slope,
                trend.slope_doubt,
                trend.scatter,
                bool(watched),
                *frost,
            )
        )
    watched_rows = [n for n, mode in enumerate(modes) if mode.watched]
    seen_c = decks_c if knows_frost else decks_c[~frozen]
    return Baseline(
        tuple(modes),
        _LAGS[choice] if has_thermometer else None,
        reference_c,
        float(seen_c.min()),
        float(seen_c.max()),
        knows_frost,
        _common(residuals[watched_rows][:, ~frozen], [modes[n] for n in watched_rows])
        if has_thermometer
        else 0.0,
        unseen_k=max(3 * float(seen_c.std()), 12.0 if has_thermometer else 6.0),
        limit=limit_for(
            false_alarms, len(watched_rows) + 1, float(np.ptp(times_h)) / modes[0].scatter.memory_h
        ),
    )


def _without_outliers(series: Floats) -> Floats:
    """A record in which another peak was taken for the mode lies far from its neighbours in time."""
    present = np.flatnonzero(np.isfinite(series))
    cleaned = series.copy()
    if len(present) >= _FEWEST_TO_FIT:
        around = np.lib.stride_tricks.sliding_window_view(np.pad(series[present], 4, "reflect"), 9)
        away = np.abs(series[present] - np.median(around, axis=1))
        cleaned[present[away > max(7 * np.median(away), 0.004)]] = np.nan
    return cleaned


def _hidden_temperature(logs: Floats) -> Floats:
    """With no thermometer: what the modes do together, in kelvin of a usual bridge."""
    centred = logs - np.nanmedian(logs, axis=1, keepdims=True)
    return (
        np.array([np.median(c[np.isfinite(c)]) if np.isfinite(c).any() else 0 for c in centred.T])
        / _USUAL_PER_K
    )


def _trends(
    times_h: Floats, logs: Floats, regressors: Floats, presences: Floats, has_thermometer: bool
) -> tuple[int, list[Trend | None]]:
    """One lag and one memory for the whole structure, and each mode's trend under them."""
    tables = {
        memory_h: [
            fit_trends(times_h[has], series[has], regressors[has], memory_h)
            if has.sum() >= _FEWEST_TO_FIT
            else None
            for series, has in zip(logs, np.isfinite(logs), strict=True)
        ]
        for memory_h in MEMORIES_H
    }

    def misfit(choice: tuple[float, int]) -> float:
        fitted = zip(tables[choice[0]], presences, strict=True)
        return sum(presence * trends[choice[1]].misfit for trends, presence in fitted if trends)

    memory_h, column = _USUAL.memory_h, _LAGS.index(_USUAL_LAG) if has_thermometer else 0
    if np.ptp(times_h) >= 24:  # a lag shows only over a day's cycle
        memory_h, column = min(((m, c) for m in MEMORIES_H for c in range(regressors.shape[1])), key=misfit)
    return column, [trends[column] if trends else None for trends in tables[memory_h]]


def _pooled(
    trends: list[Trend | None], logs: Floats, warmer_k: Floats, span_h: float, presences: Floats
) -> list[Trend]:
    """Each mode borrows from the others, and all from what is usual, as far as their own data is weak."""
    good = [
        trend
        for trend, presence in zip(trends, presences, strict=True)
        if trend and presence >= _WATCHED_PRESENCE
    ]
    memory_h = good[0].scatter.memory_h if good else _USUAL.memory_h
    memories = span_h / memory_h if good else 0.0
    typical_wander = float(np.median([trend.scatter.wander for trend in good])) if good else 0.0
    wander = math.sqrt((memories * typical_wander**2 + 2 * _USUAL.wander**2) / (memories + 2))
    slope, slope_doubt = _USUAL_PER_K, _USUAL_PER_K_DOUBT
    if good:
        measured_doubt = float(
            np.median([t.slope_doubt * max(1, wander / t.scatter.wander) ** 0.5 for t in good])
        )
        slope, slope_doubt = _blend(
            float(np.median([t.slope for t in good])), measured_doubt, slope, slope_doubt
        )
    pooled = []
    for trend, series in zip(trends, logs, strict=True):
        own_slope, own_doubt = slope, math.hypot(slope_doubt, 0.4 * slope)
        if trend:
            own_slope, own_doubt = _blend(trend.slope, trend.slope_doubt, own_slope, own_doubt)
        own_wander = (
            max(math.sqrt(0.6 * wander**2 + 0.4 * trend.scatter.wander**2), 0.9 * trend.scatter.wander)
            if trend
            else wander
        )
        noise = trend.scatter.noise if trend else max(_USUAL.noise, float(np.nanstd(series)))
        has = np.isfinite(series)
        scatter = Scatter(own_wander, memory_h, noise, 0.0)
        # A mode that is hard to measure also has biases that come and go with the traffic.
        offset = math.sqrt(scatter.variance(span_h, has.sum()) + _LEAST_OFFSET**2 + (0.25 * noise) ** 2)
        level = float(np.mean(series[has] - own_slope * warmer_k[has]))
        pooled.append(Trend(0.0, level, own_slope, own_doubt, replace(scatter, offset=offset)))
    return pooled


def _blend(value: float, doubt: float, other: float, other_doubt: float) -> tuple[float, float]:
    share = other_doubt**2 / (doubt**2 + other_doubt**2)
    return other + share * (value - other), doubt * math.sqrt(share)


def _common(residuals: Floats, modes: Sequence[KnownMode]) -> float:
    """Understated on purpose: too high a figure would make one mode's own wander look like damage."""
    if len(modes) < 3 or residuals.shape[1] < 4 * _FEWEST_TO_FIT:
        return 0.0
    present = np.isfinite(residuals).astype(float)
    scaled = np.clip(np.nan_to_num(residuals) / [[mode.scatter.wander] for mode in modes], -4, 4)
    correlations = scaled @ scaled.T / np.maximum(present @ present.T, 1)
    return float(np.clip(0.85 * np.median(correlations[np.triu_indices(len(modes), 1)]), 0, 0.8))


def _frost(rises: Floats, frozen_k: Floats) -> tuple[float, float]:
    """The rise for each kelvin below zero, and the scatter about that."""
    has = np.isfinite(rises)
    if has.sum() < _FEWEST_FROZEN / 2:
        return 0.0, 0.05
    per_k = max(0.0, float(rises[has] @ frozen_k[has] / (frozen_k[has] @ frozen_k[has] + 1)))
    return per_k, float(np.sqrt(np.mean((rises[has] - per_k * frozen_k[has]) ** 2)))
