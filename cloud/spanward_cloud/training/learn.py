"""A model from recordings: `commission` from healthy ones alone, `train` with damaged ones too."""

from collections.abc import Callable, Iterable

import numpy as np

from spanward.arrays import Array, Integers
from spanward.detect.features import Bands
from spanward.detect.model import RESPONSE_DROPS, Description, Model, Period, Provenance, damage_scores
from spanward.errors import InputError
from spanward.snn import LSNNParameters
from spanward.snn.parameters import InputKind
from spanward.times import SECOND_NS, readable_duration
from spanward.traces import Trace
from spanward.wire.messages import Survey
from spanward_cloud.training.baseline import learn_baseline
from spanward_cloud.training.calibration import responses_of, signatures_of
from spanward_cloud.training.examples import Examples, chance_ways, choose_bands, synthetic_drops
from spanward_cloud.training.fit import fit_network
from spanward_cloud.training.gather import Windows, gather
from spanward_cloud.training.nodes import learn_nodes
from spanward_cloud.training.presets import FEWEST_SURVEYS, PRESETS, RECOMMENDED_DAYS, SHORTEST_H
from spanward_cloud.training.scoring import Confusion

FALSE_ALARMS_PER_YEAR = 0.1
_TRAINED_SHARE = 0.75
_FEWEST_WINDOWS = 2
_MOST_FOR_RESPONSES = 3000

Progress = Callable[[float], None]


def commission(
    healthy: Iterable[Trace],
    *,
    false_alarms_per_year: float = FALSE_ALARMS_PER_YEAR,
    seed: int = 0,
    on_progress: Progress = lambda share: None,
) -> Model:
    """`on_progress` follows the network's training, which comes after the reading."""
    windows, surveys = gather(healthy, PRESETS["bands"])
    useful = [survey for survey in surveys if survey.modes]
    span_s = (surveys[-1].end_ns - surveys[0].start_ns) / SECOND_NS if surveys else 0.0
    if len(useful) < FEWEST_SURVEYS or span_s < SHORTEST_H * 3600:
        raise InputError(
            f"too little data: {len(useful)} records that show modes, over {readable_duration(span_s)}. "
            f"Commissioning needs at least {FEWEST_SURVEYS} records of up to ten minutes, over {SHORTEST_H} h; "
            f"{RECOMMENDED_DAYS} days are recommended."
        )
    return _learn((windows, surveys), None, "bands", "spikes", false_alarms_per_year, seed, on_progress)


def train(
    healthy: Iterable[Trace],
    damaged: Iterable[Trace],
    *,
    preset: str = "bands",
    encoding: InputKind = "spikes",
    seed: int = 0,
    on_progress: Progress = lambda share: None,
) -> Model:
    gathered = gather(healthy, PRESETS[preset]), gather(damaged, PRESETS[preset])
    return _learn(*gathered, preset, encoding, FALSE_ALARMS_PER_YEAR, seed, on_progress)


def _learn(
    healthy: tuple[Windows, list[Survey]],
    damaged: tuple[Windows, list[Survey]] | None,
    preset_name: str,
    encoding: InputKind,
    false_alarms_per_year: float,
    seed: int,
    on_progress: Progress,
) -> Model:
    preset = PRESETS[preset_name]
    _split(healthy[0], "healthy")
    baseline = learn_baseline(healthy[1], false_alarms_per_year)
    features = preset.features or choose_bands(baseline, preset.trigger, float(np.median(healthy[0].rates_hz)))
    parameters = LSNNParameters(encoding, preset.exposure_ticks)
    classes = [Examples(own[0], features, parameters, baseline) for own in (healthy, damaged or healthy)]
    earlier, later = zip(*map(_split, (c.windows for c in classes), ("healthy", "damaged")), strict=True)
    bands = len(features.centres_hz) if isinstance(features, Bands) else 0

    # Every example is moved by as much again as the modes wander, so that wander is not learned as damage.
    wander = float(np.median([mode.scatter.wander for mode in baseline.modes if mode.watched]))

    def inputs(label: int, rows: Integers, random: np.random.Generator, jitter: float) -> Array:
        drops = random.normal(0, jitter, (len(rows), 1))
        if label and damaged is None:
            drops = drops + synthetic_drops(len(rows), bands, random)
        return classes[label].inputs(rows, drops)

    def draw(label: int, count: int, random: np.random.Generator) -> Array:
        return inputs(label, random.choice(earlier[label], count), random, wander)

    network = fit_network(draw, parameters, preset.neurons, seed, on_progress)
    random = np.random.default_rng(seed)
    scores = [damage_scores(network, inputs(label, later[label], random, 0.0)) for label in (0, 1)]
    confusion = Confusion.of(*scores)
    sample = later[0][:: 1 + len(later[0]) // _MOST_FOR_RESPONSES]
    lowered = np.array(
        [
            [damage_scores(network, classes[0].inputs(sample, drop * way)) for drop in RESPONSE_DROPS]
            for way in chance_ways(bands, baseline)
        ]
    )
    signatures, least_likeness = signatures_of([c.windows for c in classes[: 2 if damaged else 1]])
    provenance = Provenance(
        preset_name,
        seed,
        _period(*healthy),
        _period(*damaged) if damaged else None,
        confusion.verdicts,
        confusion.mcc,
        false_alarms_per_year,
    )
    responses = responses_of(lowered, classes[0].windows.nodes[sample], scores[1], labelled=damaged is not None)
    description = Description(
        preset.trigger, features, parameters, baseline, responses, learn_nodes(healthy[1]), least_likeness, provenance
    )
    return Model.of(description, network, signatures)


def _split(windows: Windows, name: str) -> tuple[Integers, Integers]:
    earlier, later = windows.split(_TRAINED_SHARE)
    if min(len(earlier), len(later)) < _FEWEST_WINDOWS:
        raise InputError(
            f"the {name} recording has too little traffic, from sound sensors and outside frost, to train on its "
            "first part and check on the rest. It needs at least five separate passages; hours are better."
        )
    return earlier, later


def _period(windows: Windows, surveys: list[Survey]) -> Period:
    return Period(int(windows.starts_ns[0]), int(windows.ends_ns[-1]), len(windows), len(surveys))
