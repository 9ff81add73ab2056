"""A model from recordings: `commission` from healthy ones alone, `train` with damaged ones too."""

from collections.abc import Iterable

import numpy as np

from spanward.detect.baseline import Baseline
from spanward.detect.features import Bands, Features
from spanward.detect.model import Description, Model, Period, Provenance
from spanward.errors import InputError
from spanward.times import SECOND_NS, readable_duration
from spanward.traces import Trace
from spanward.wire.messages import Survey
from spanward_cloud.monitor.readings import readings_of
from spanward_cloud.training.baseline import learn_baseline
from spanward_cloud.training.calibration import signatures_of
from spanward_cloud.training.examples import MILDEST, Examples, choose_bands
from spanward_cloud.training.gather import Windows, gather
from spanward_cloud.training.nodes import learn_nodes
from spanward_cloud.training.presets import FEWEST_SURVEYS, PRESETS, RECOMMENDED_DAYS, SHORTEST_H
from spanward_cloud.training.recipe import COMMISSIONING, Recipe
from spanward_cloud.training.teaching import Progress, split_by_time, teach

FALSE_ALARMS_PER_YEAR = 0.1
_FEWEST_SHOWN = 100


def commission(
    healthy: Iterable[Trace],
    *,
    before_repairs: Iterable[Trace] = (),
    false_alarms_per_year: float = FALSE_ALARMS_PER_YEAR,
    seed: int = 0,
    on_progress: Progress = lambda share: None,
) -> Model:
    """What came `before_repairs` is taught as damage too. `on_progress` follows the network's training."""
    windows, surveys = gather(healthy, PRESETS["bands"])
    useful = [survey for survey in surveys if survey.modes]
    span_s = (surveys[-1].end_ns - surveys[0].start_ns) / SECOND_NS if surveys else 0.0
    if len(useful) < FEWEST_SURVEYS or span_s < SHORTEST_H * 3600:
        raise InputError(
            f"too little data: {len(useful)} records that show modes, over {readable_duration(span_s)}. "
            f"Commissioning needs at least {FEWEST_SURVEYS} records of up to ten minutes, over {SHORTEST_H} h; "
            f"{RECOMMENDED_DAYS} days are recommended."
        )
    return _learn((windows, surveys), before_repairs, True, COMMISSIONING, false_alarms_per_year, seed, on_progress)


def train(
    healthy: Iterable[Trace],
    damaged: Iterable[Trace],
    recipe: Recipe | None = None,
    *,
    seed: int = 0,
    on_progress: Progress = lambda share: None,
) -> Model:
    recipe = recipe or Recipe()
    return _learn(
        gather(healthy, PRESETS[recipe.preset]), damaged, False, recipe, FALSE_ALARMS_PER_YEAR, seed, on_progress
    )


def _learn(
    gathered: tuple[Windows, list[Survey]],
    damaged_traces: Iterable[Trace],
    synthetic: bool,
    recipe: Recipe,
    false_alarms_per_year: float,
    seed: int,
    on_progress: Progress,
) -> Model:
    preset, (windows, surveys) = PRESETS[recipe.preset], gathered
    split_by_time(windows, "healthy")
    baseline = learn_baseline(surveys, false_alarms_per_year)
    features = preset.features or choose_bands(baseline, preset.trigger, float(np.median(windows.rates_hz)))
    healthy = Examples(windows, features, baseline)
    if synthetic:
        damaged, damaged_period = shown_damage(damaged_traces, features, baseline) or (None, None)
    else:
        others = gather(damaged_traces, preset)
        split_by_time(others[0], "damaged")
        damaged, damaged_period = Examples(others[0], features, baseline), _period(*others)
    taught = teach(healthy, damaged, recipe, synthetic, seed, on_progress)
    signatures, least_likeness = signatures_of([own.windows for own in (healthy, damaged) if own])
    provenance = Provenance(
        recipe.preset,
        seed,
        _period(*gathered),
        damaged_period,
        synthetic,
        taught.confusion.verdicts,
        taught.confusion.mcc,
        false_alarms_per_year,
        taught.called_damaged,
    )
    description = Description(
        preset.trigger,
        features,
        recipe.encoder,
        taught.network.parameters,
        baseline,
        taught.responses,
        learn_nodes(surveys),
        least_likeness,
        provenance,
    )
    return Model.of(description, taught.network, signatures)


def shown_damage(traces: Iterable[Trace], features: Features, baseline: Baseline) -> tuple[Examples, Period] | None:
    """Records that a person has labelled, as far as their modes show it: the rest would teach that wander is damage."""
    windows, surveys = gather(traces, PRESETS["bands"])
    if not (surveys and isinstance(features, Bands)):
        return None
    banded = [baseline.nearest(centre_hz) for centre_hz in features.centres_hz]
    shown = [
        any((reading.changes[mode] or 0) < -MILDEST for mode in banded) for reading in readings_of(surveys, baseline)
    ]
    rows = np.append(shown, False)[np.searchsorted([survey.end_ns for survey in surveys], windows.ends_ns)]
    examples = Examples(windows[rows], features, baseline)
    return (examples, _period(examples.windows, surveys)) if len(examples) >= _FEWEST_SHOWN else None


def _period(windows: Windows, surveys: list[Survey]) -> Period:
    return Period(int(windows.starts_ns[0]), int(windows.ends_ns[-1]), len(windows), len(surveys))
