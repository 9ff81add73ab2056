"""Whether a candidate may replace the active model."""

from collections.abc import Sequence

import numpy as np

from spanward.detect.evidence import HORIZONS_H, Reading, modal_evidence
from spanward.detect.features import Bands
from spanward.detect.model import Model, damage_scores
from spanward.times import HOUR_NS
from spanward.wire.messages import Survey
from spanward_cloud.monitor.modes import next_deck, reading_of
from spanward_cloud.monitor.structural import WATCH_FROM
from spanward_cloud.retraining.carrying import MOST_SLACK, slack
from spanward_cloud.store.registry import Scores
from spanward_cloud.training.examples import Examples, synthetic_drops
from spanward_cloud.training.scoring import Confusion

_FEWEST_WINDOWS = 50
_COPIES = 4


def scores_of(model: Model, surveys: Sequence[Survey], test_from_ns: int, examples: Examples | None) -> Scores:
    """`examples` are the test's windows, made for this model's bands. Every model meets the same damage."""
    described, mcc = model.description, None
    if examples and len(examples) >= _FEWEST_WINDOWS and isinstance(described.features, Bands):
        rows = np.tile(np.arange(len(examples)), _COPIES)
        drops = synthetic_drops(len(rows), len(described.features.centres_hz), np.random.default_rng(0))
        inputs = (described.encoder(examples.coefficients(rows, lower)) for lower in (0.0, drops))
        mcc = round(Confusion.of(*(damage_scores(model.network, own) for own in inputs)).mcc, 4)
    baseline, deck, highest, judged = described.baseline, None, 0.0, []
    readings: list[Reading] = []
    for survey in surveys:
        deck = next_deck(deck, survey, baseline)
        if survey.start_ns >= test_from_ns:
            judged.append(deck is None or baseline.knows(deck))
            if judged[-1]:
                readings = [old for old in readings if survey.end_ns - old.time_ns < HORIZONS_H[-1] * HOUR_NS]
                readings.append(reading_of(survey, baseline, deck)[0])
                highest = max(highest, float(np.nan_to_num(modal_evidence(readings, baseline).evidence).max()))
    return Scores(mcc, round(highest, 3), round(float(np.mean(judged)), 3) if judged else 0.0)


def objection(candidate: Model, origin: Model, own: Scores, rival: Scores, vouched: bool) -> str | None:
    gap, mode = slack(candidate.description.baseline, origin.description.baseline)
    if gap > MOST_SLACK * (1 + vouched):
        return f"it would let the mode at {mode.frequency_hz:.3g} Hz fall {gap:.2%} further than the original baseline"
    if rival.mcc is not None and (own.mcc is None or own.mcc < rival.mcc):
        return f"its MCC on later data is {own.mcc or 0:.3f}, against the active model's {rival.mcc:.3f}"
    if own.evidence >= WATCH_FROM and own.evidence > rival.evidence:
        return (
            f"calm later data gives it evidence of {own.evidence:.2f}, against the active model's {rival.evidence:.2f}"
        )
    if own.judged < rival.judged:
        return f"it can judge {own.judged:.0%} of the later data, against the active model's {rival.judged:.0%}"
    return None
