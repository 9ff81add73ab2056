"""When a structure is due for training, and on what. Times are those of the data, not of the wall clock.

A structure with no model of its latest baseline is *commissioned*, once it has `commission_days` of intervals that show
modes, have raw data and lie outside alarms and works. The earliest days are used.

After that it is *retrained*, unless `every_days` is 0 or a structural alarm that nobody has found false is open:
- when a person has closed another structural alarm as damage or as false;
- when `every_days` have passed since the last run, or the last run failed;
- or, after three days, when over a third of the recent temperatures lie well outside those that it has learned.

Retraining takes calm intervals as healthy, and holds out the latest for the promotion gate. After a failed run, nothing
is due for a day.
"""

from itertools import compress
from typing import NamedTuple

import numpy as np

from spanward.errors import InputError
from spanward.learning.presets import FEWEST_INTERVALS, SHORTEST_H
from spanward.model import model_file
from spanward.model.model import Model
from spanward.times import DAY_NS, FOREVER_NS, Period
from spanward.wire.messages import INTERVAL_NS
from spanward.words import counted, listed
from spanward_cloud.archive.extract import Extract
from spanward_cloud.database.database import Database
from spanward_cloud.database.intervals import TrendRow
from spanward_cloud.database.registry import BaselinePeriod
from spanward_cloud.lifecycle import Outcome
from spanward_cloud.models import periods
from spanward_cloud.models.cache import ModelCache
from spanward_cloud.models.jobs import Job
from spanward_cloud.settings import Training

_NEW_SEASON_K = 5.0
_SEASON_EVERY_NS = 3 * DAY_NS
_TESTED_NS = 2 * DAY_NS
_FEWEST_TESTED = 6
_BEFORE_WORKS_NS = 3 * DAY_NS
_REMEMBERED_NS = 400 * DAY_NS
_MOST_INTERVALS, _MOST_TO_COMMISSION, _MOST_RAW, _MOST_DAMAGED = 3000, 400, 168, 48
_EXPECTED_AFTER_WORKS = Outcome.PLANNED_WORKS, Outcome.SENSOR


def findings(database: Database, structure: str) -> int:
    """How many structural alarms people have called damage, or false, and how often they corrected a finding."""
    labels = periods.labels(database, structure, 0)
    return len(labels.damaged) + len(labels.vouched) + database.cases.corrections(structure)


def is_under_alarm(database: Database, structure: str) -> bool:
    """Whether a structural alarm is open, and not found false. A new model could clear it, by starting afresh."""
    return any(
        case.alarm.structure == structure
        and case.alarm.finding.kind == "structural"
        and not case.alarm.cleared_ns
        and case.outcome is not Outcome.FALSE_ALARM
        for case in database.cases.live()
    )


def reason_to_train(database: Database, models: ModelCache, structure: str, settings: Training) -> str | None:
    """Why the structure is due for training, in words, or None if it is not."""
    until_ns = database.intervals.present_ns(structure)
    last_run = next(iter(database.registry.runs(structure, 1)), None)
    since_last_ns = until_ns - (last_run.until_ns or 0 if last_run else 0)
    if last_run and last_run.failed and since_last_ns < DAY_NS:
        return None
    if not database.registry.is_commissioned(structure):
        intervals = progress(database, structure).intervals
        ready = settings.commission_days and intervals and days_in(intervals) >= settings.commission_days
        return "commissioning" if ready and len(intervals) >= FEWEST_INTERVALS else None
    active = database.registry.active(structure)
    model = models.get(active.model) if active and active.baseline == database.registry.baseline(structure).id else None
    if model is None or not settings.every_days:
        return None
    since_last_ns = min(since_last_ns, until_ns - model.description.provenance.healthy.end_ns)
    if is_under_alarm(database, structure):
        return None
    if findings(database, structure) > (last_run.findings if last_run else 0):
        return "a finding"
    if since_last_ns >= settings.every_days * DAY_NS or (last_run and last_run.failed):
        return "the schedule"
    if since_last_ns >= _SEASON_EVERY_NS and _is_new_season(database, structure, model, until_ns):
        return "a new season"
    return None


class Progress(NamedTuple):
    """What the latest baseline can be learned from so far."""

    intervals: list[TrendRow]
    obstacles: list[str]  # What has been left out and why, in words.

    @property
    def is_enough(self) -> bool:
        """Whether it can be commissioned on request."""
        return len(self.intervals) >= FEWEST_INTERVALS and 24 * days_in(self.intervals) >= SHORTEST_H


def progress(database: Database, structure: str) -> Progress:
    """The intervals that the latest baseline may be learned from.

    The old model's watch counts for nothing here, since the structure is meant to have changed. Its alarms do count.
    """
    since_ns = database.registry.baseline(structure).from_ns
    intervals, _ = periods.intervals(database, structure, since_ns)
    suspect = periods.labels(database, structure, since_ns, _EXPECTED_AFTER_WORKS).suspect
    calm = [*compress(intervals, ~periods.within(intervals, suspect))]
    usable = periods.with_raw_data(database, structure, calm)
    left_out = {
        "with no modes": database.intervals.totals(structure, since_ns + INTERVAL_NS, FOREVER_NS).intervals
        - len(intervals),
        "under an alarm or in a maintenance window": len(intervals) - len(calm),
        "whose raw data the cloud does not have": len(calm) - len(usable),
    }
    obstacles = [f"{counted(count, 'record')} {why}" for why, count in left_out.items() if count > 0]
    if usable and (pauses_days := (usable[-1].end_ns - usable[0].start_ns) / DAY_NS - days_in(usable)) >= 1:
        obstacles.append(f"{pauses_days:.0f} days of pauses")
    return Progress(usable, obstacles)


def days_in(intervals: list[TrendRow]) -> float:
    return _elapsed_days(intervals)[-1] if intervals else 0.0


def _elapsed_days(intervals: list[TrendRow]) -> list[float]:
    """The days of data up to the end of each interval. A long gap counts as half a day, unless it is the duty cycle."""
    steps_ns = np.diff([row.end_ns for row in intervals], prepend=intervals[0].start_ns)
    return (np.minimum(steps_ns, min(max(np.median(steps_ns), DAY_NS // 2), DAY_NS)).cumsum() / DAY_NS).tolist()


def _is_new_season(database: Database, structure: str, model: Model, until_ns: int) -> bool:
    learned = model.baseline.environment
    recent = database.intervals.summaries(structure, until_ns - _SEASON_EVERY_NS, until_ns, 100)
    decks_c = [summary.temperature_c for summary, _ in recent if summary.temperature_c is not None]
    coldest_c = learned.coldest_c - _NEW_SEASON_K
    coldest_c = coldest_c if learned.knows_frost else max(coldest_c, 0.0)
    beyond = [not coldest_c <= deck_c <= learned.warmest_c + _NEW_SEASON_K for deck_c in decks_c]
    return bool(learned.lag) and 3 * sum(beyond) > len(beyond)


def job_for(database: Database, models: ModelCache, structure: str, settings: Training) -> Job:
    """The job that commissions or retrains the structure. Raises `InputError` if there is too little to learn from."""
    baseline = database.registry.baseline(structure)
    if database.registry.is_commissioned(structure):
        return _retraining_job(database, models, structure, baseline)
    intervals, obstacles = so_far = progress(database, structure)
    if not so_far.is_enough:
        raise InputError(
            f"commissioning needs {FEWEST_INTERVALS} records over {SHORTEST_H} h, with raw data and outside alarms; "
            f"there are {len(intervals)} over {24 * days_in(intervals):.0f} h"
            + f". Not counted: {listed(obstacles)}"
            * bool(obstacles)
        )
    # The earliest days are used, since the older the baseline, the less damage it can hold.
    most_days = settings.baseline_days + 0.5
    intervals = [row for row, days in zip(intervals, _elapsed_days(intervals), strict=True) if days <= most_days]
    healthy, damaged = _spans(intervals, _MOST_TO_COMMISSION), _damaged_spans(database, structure, baseline, [])
    return Job(structure, baseline.id, 0, _extract(database, structure, healthy + damaged), healthy, damaged)


def _retraining_job(database: Database, models: ModelCache, structure: str, baseline: BaselinePeriod) -> Job:
    version = database.registry.active(structure)
    if version is None or version.baseline != baseline.id:
        raise InputError("the active model is not of the latest baseline. Promote one that is")
    active = models.require(version.model)
    origin = models.require(active.lineage)
    trained = origin.description.provenance.healthy
    intervals, calm = periods.intervals(
        database, structure, max(baseline.from_ns, database.intervals.present_ns(structure) - _REMEMBERED_NS)
    )
    labels = periods.labels(database, structure, baseline.from_ns)
    calm = (calm | periods.within(intervals, labels.vouched)) & ~periods.within(intervals, labels.suspect)
    intervals = [*compress(intervals, calm)]
    unseen = [row for row in intervals if row.start_ns >= active.description.provenance.healthy.end_ns]
    if len(unseen) < 2 * _FEWEST_TESTED:
        raise InputError(f"only {len(unseen)} records since the active model's are free of alarm and watch")
    test_from_ns = max(
        unseen[len(unseen) // 2].start_ns, min(unseen[-1].end_ns - _TESTED_NS, unseen[-_FEWEST_TESTED].start_ns)
    )
    with_raw_data = periods.with_raw_data(database, structure, intervals)
    healthy = _spans([row for row in with_raw_data if row.start_ns < test_from_ns], _MOST_RAW)
    healthy += _spans([row for row in with_raw_data if row.start_ns >= test_from_ns], _MOST_RAW // 4)
    damaged = _damaged_spans(database, structure, baseline, labels.damaged)
    since_origin = periods.thinned([row for row in intervals if row.start_ns >= trained.end_ns], _MOST_INTERVALS)
    return Job(
        structure,
        baseline.id,
        len(database.registry.versions(structure)),
        _extract(database, structure, healthy + damaged),
        healthy,
        damaged,
        origin=model_file.to_bytes(origin),
        active=model_file.to_bytes(active),
        intervals=tuple(database.intervals.bodies(structure, since_origin)),
        vouched=tuple(labels.vouched),
        test_from_ns=test_from_ns,
    )


def _damaged_spans(
    database: Database, structure: str, baseline: BaselinePeriod, found_damaged: list[Period]
) -> list[Period]:
    labelled = [*found_damaged, *filter(None, [before_works(baseline)])]
    intervals, _ = periods.intervals(
        database, structure, min((since_ns for since_ns, _ in labelled), default=FOREVER_NS)
    )
    return _spans(
        periods.with_raw_data(database, structure, [*compress(intervals, periods.within(intervals, labelled))]),
        _MOST_DAMAGED,
    )


def before_works(baseline: BaselinePeriod) -> Period | None:
    """The last days before the repairs began, which are learned as damaged."""
    until_ns = baseline.damaged_until_ns
    return (until_ns - _BEFORE_WORKS_NS, until_ns) if until_ns else None


def _spans(intervals: list[TrendRow], most: int) -> list[Period]:
    return [(row.start_ns, row.end_ns) for row in periods.thinned(intervals, most)]


def _extract(database: Database, structure: str, spans: list[Period]) -> Extract:
    whole = Extract.of(database, structure, min(spans, default=(0, 0))[0], max(spans, default=(0, 0))[1])
    return Extract(
        [
            part
            for part in whole.parts
            if any(part.start_ns < end_ns and start_ns < part.end_ns for start_ns, end_ns in spans)
        ]
    )
