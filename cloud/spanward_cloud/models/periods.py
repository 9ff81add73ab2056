"""Which of a structure's intervals may be learned from, and whether as healthy or as damaged."""

from bisect import bisect_right
from collections.abc import Iterable, Sequence
from itertools import compress
from typing import NamedTuple

import numpy as np

from spanward.arrays import Flags, Integers
from spanward.times import DAY_NS, FOREVER_NS, HOUR_NS, Period
from spanward_cloud.archive import samples
from spanward_cloud.database.database import Database
from spanward_cloud.database.intervals import TrendRow
from spanward_cloud.lifecycle import Case, Outcome

_MARGIN_NS = DAY_NS  # A change is there before its evidence is.


class Labels(NamedTuple):
    suspect: list[Period]  # The periods under a critical alarm, or under works.
    damaged: list[Period]  # Those of structural alarms that were closed as damage.
    vouched: list[Period]  # Those of structural alarms that were closed as false.


def labels(database: Database, structure: str, since_ns: int, expected: Sequence[Outcome] = ()) -> Labels:
    """The labels that follow from the works, and from the alarms raised or raised anew, since `since_ns`.

    An alarm that was closed as false, or with an `expected` outcome, casts no suspicion.
    """
    cases = [c for c in database.cases.during(structure, since_ns, FOREVER_NS) if c.last_raised_ns >= since_ns]
    cases = [case for case in cases if case.alarm.is_critical]
    structural = [case for case in cases if case.alarm.finding.kind == "structural"]

    def period(case: Case, margin_ns: int = 0) -> Period:
        return case.alarm.finding.since_ns - margin_ns, case.alarm.cleared_ns or FOREVER_NS

    suspect = [
        period(case, 0 if case.alarm.finding.kind == "impact" else _MARGIN_NS)
        for case in cases
        if case.outcome not in (Outcome.FALSE_ALARM, *expected)
    ]
    return Labels(
        suspect
        + [(works.since_ns, works.until_ns) for works in database.cases.windows(structure, since_ns, FOREVER_NS)],
        [
            period(case)
            for case in structural
            if case.outcome is Outcome.DAMAGE or (case.was_damage and not case.outcome)
        ],
        [period(case) for case in structural if case.outcome is Outcome.FALSE_ALARM],
    )


def intervals(
    database: Database, structure: str, since_ns: int, until_ns: int = FOREVER_NS
) -> tuple[list[TrendRow], Flags]:
    """The intervals that show modes and, for each, whether nothing was under alarm or watch within a day of it."""
    rows = database.intervals.trend(structure, since_ns, until_ns)
    with_modes = [row for row in rows if row.has_modes and row.start_ns >= since_ns]
    watched = [(row.start_ns - _MARGIN_NS, row.end_ns + _MARGIN_NS) for row in rows if not row.calm]
    return with_modes, ~within(with_modes, watched)


def within(rows: Sequence[TrendRow], periods: Iterable[Period]) -> Flags:
    """For each interval, whether it ends in one of the periods."""
    return depth(np.array([row.end_ns for row in rows], np.int64), periods) > 0


def depth(times_ns: Integers, periods: Iterable[Period]) -> Integers:
    """How many of the periods hold each time."""
    starts_ns, ends_ns = np.sort(np.array(list(periods), np.int64).reshape(-1, 2), axis=0).T
    return np.searchsorted(starts_ns, times_ns) - np.searchsorted(ends_ns, times_ns)


def with_raw_data(database: Database, structure: str, rows: Sequence[TrendRow]) -> list[TrendRow]:
    """The intervals for which the cloud has most nodes' samples.

    Results overtake raw data, and a metered link sends little of it.
    """
    if not rows:
        return []
    period = structure, rows[0].start_ns, rows[-1].end_ns
    covered, kept = samples.covered(database, *period), samples.kept(database, *period)
    times_ns = np.array([[(9 * start + end) // 10, (start + 9 * end) // 10] for start, end, *_ in rows])
    node_counts = depth(times_ns, covered).min(axis=1) * (depth(times_ns[:, 0], kept) > 0)
    return [*compress(rows, node_counts > 0.6 * np.median(node_counts[node_counts > 0]))] if node_counts.any() else []


def thinned(rows: Sequence[TrendRow], most: int) -> list[TrendRow]:
    """At most `most` of the intervals, spread evenly and over fifty minutes apart: closer ones tell little more."""
    ends_ns, spaced, index = [row.end_ns for row in rows], [], 0
    while index < len(rows):
        spaced.append(rows[index])
        index = bisect_right(ends_ns, ends_ns[index] + 5 * HOUR_NS // 6)
    return [spaced[n] for n in np.unique(np.linspace(0, len(spaced) - 1, min(most, len(spaced))).round().astype(int))]
