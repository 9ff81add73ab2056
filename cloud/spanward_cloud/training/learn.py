"""A model from recordings: `commission` from healthy ones alone, `train` with damaged ones too."""

from collections.abc import Callable, Iterable, Sequence

import numpy as np

from spanward.arrays import Array, Integers
from spanward.detect.features import Bands
from spanward.detect.model import RESPONSE_DROPS, Description, Model, Period, Provenance, damage_scores
from spanward.errors import InputError
from spanward.times import SECOND_NS, readable_duration
from spanward.traces import Trace
from spanward.wire.messages import Survey
from spanward_cloud.training import networks
from spanward_cloud.training.baseline import learn_baseline
from spanward_cloud.training.calibration import responses_of, signatures_of
from spanward_cloud.training.examples import Examples, chance_ways, choose_bands, synthetic_drops, wander_of
from spanward_cloud.training.gather import Windows, gather
from spanward_cloud.training.nodes import learn_nodes
from spanward_cloud.training.presets import FEWEST_SURVEYS, PRESETS, RECOMMENDED_DAYS, SHORTEST_H
from spanward_cloud.training.recipe import Recipe
from spanward_cloud.training.scoring import Confusion, called_damaged

FALSE_ALARMS_PER_YEAR = 0.1
_TRAINED_SHARE = 0.75
_FITTED_SHARE = 0.65  # with labels, what lies between the two decides when to stop
_FEWEST_TO_STOP_ON = 100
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
    return _learn((windows, surveys), None, Recipe(), false_alarms_per_year, seed, on_progress)


def train(
    healthy: Iterable[Trace],
    damaged: Iterable[Trace],
    recipe: Recipe | None = None,
    *,
    seed: int = 0,
    on_progress: Progress = lambda share: None,
) -> Model:
    recipe = recipe or Recipe()
    gathered = gather(healthy, PRESETS[recipe.preset]), gather(damaged, PRESETS[recipe.preset])
    return _learn(*gathered, recipe, FALSE_ALARMS_PER_YEAR, seed, on_progress)


def _learn(
    healthy: tuple[Windows, list[Survey]],
    damaged: tuple[Windows, list[Survey]] | None,
    recipe: Recipe,
    false_alarms_per_year: float,
    seed: int,
    on_progress: Progress,
) -> Model:
    preset = PRESETS[recipe.preset]
    _split(healthy[0], "healthy")
    baseline = learn_baseline(healthy[1], false_alarms_per_year)
    features = preset.features or choose_bands(baseline, preset.trigger, float(np.median(healthy[0].rates_hz)))
    encoder = recipe.encoder
    classes = [Examples(own[0], features, baseline) for own in (healthy, damaged or healthy)]
    earlier, later = zip(*map(_split, (c.windows for c in classes), ("healthy", "damaged")), strict=True)
    bands = len(features.centres_hz) if isinstance(features, Bands) else 0

    def inputs(label: int, rows: Integers, random: np.random.Generator, jitter: float) -> Array:
        drops = random.normal(0, jitter, (len(rows), 1))
        if label and damaged is None:
            drops = drops + synthetic_drops(len(rows), bands, random)
        return encoder(classes[label].coefficients(rows, drops))

    def labelled(rows: Sequence[Integers], random: np.random.Generator, jitter: float) -> tuple[Array, Integers]:
        x = np.concatenate([inputs(label, own, random, jitter) for label, own in enumerate(rows)])
        return x, np.repeat([0, 1], [*map(len, rows)])

    # Synthetic damage is drawn afresh each step and cannot be learned by heart, so it keeps to a fixed schedule.
    random, wander, validation = np.random.default_rng(seed), wander_of(baseline), None
    fitted, beyond = zip(*(own.windows.split(_FITTED_SHARE) for own in classes), strict=True)
    between = [*map(np.intersect1d, earlier, beyond)]
    if damaged and min(map(len, between)) >= _FEWEST_TO_STOP_ON:
        earlier, validation = fitted, labelled(between, random, wander)

    def draw(count: int, random: np.random.Generator) -> tuple[Array, Integers]:
        return labelled([random.choice(rows, count // 2) for rows in earlier], random, wander)

    module = networks.spiking(recipe, draw(2, random)[0], seed)
    networks.follow_recipe(module, recipe, draw, validation, seed, on_progress)
    network = module.network()
    scores = [damage_scores(network, inputs(label, later[label], random, 0.0)) for label in (0, 1)]
    confusion = Confusion.of(*scores)
    sample = later[0][:: 1 + len(later[0]) // _MOST_FOR_RESPONSES]
    lowered = np.array(
        [
            [damage_scores(network, encoder(classes[0].coefficients(sample, drop * way))) for drop in RESPONSE_DROPS]
            for way in chance_ways(bands, baseline)
        ]
    )
    signatures, least_likeness = signatures_of([c.windows for c in classes[: 2 if damaged else 1]])
    provenance = Provenance(
        recipe.preset,
        seed,
        _period(*healthy),
        _period(*damaged) if damaged else None,
        confusion.verdicts,
        confusion.mcc,
        false_alarms_per_year,
        called_damaged(
            np.concatenate([c.windows.states[rows] for c, rows in zip(classes, later, strict=True)]),
            np.concatenate(scores),
        ),
    )
    responses = responses_of(lowered, classes[0].windows.nodes[sample], scores[1], labelled=damaged is not None)
    description = Description(
        preset.trigger,
        features,
        encoder,
        network.parameters,
        baseline,
        responses,
        learn_nodes(healthy[1]),
        least_likeness,
        provenance,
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
