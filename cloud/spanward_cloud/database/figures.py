"""Exact figures over any period: each series' count, sum and extremes, from every interval.

A whole day's are kept once they have been worked out, so a year takes no longer than its two ends.
"""

import sqlite3
from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import nullcontext, suppress

import msgspec

from spanward.times import DAY_NS
from spanward.wire.compression import compress, decompress
from spanward_cloud.database.intervals import Intervals, Summarised

# These groups of series stand beside those that are named after an indicator.
FREQUENCY, DAMPING, TRAFFIC = "frequency (Hz)", "damping ratio", "loudest (g)"
_DECIMALS = 8  # Any more are noise, and take room.


class Extent(msgspec.Struct, frozen=True, array_like=True, gc=False):
    count: int
    total: float
    low: float
    low_ns: int
    high: float
    high_ns: int

    @classmethod
    def of(cls, points: list[tuple[float, int]]) -> Extent:
        """From values with their times."""
        return cls(len(points), round(sum(value for value, _ in points), _DECIMALS), *min(points), *max(points))

    @classmethod
    def joined(cls, parts: list[Extent]) -> Extent:
        low, high = min((part.low, part.low_ns) for part in parts), max((part.high, part.high_ns) for part in parts)
        return cls(sum(part.count for part in parts), sum(part.total for part in parts), *low, *high)

    @property
    def mean(self) -> float:
        return self.total / self.count


Extents = dict[str, dict[str, Extent]]  # By group and series.
_decode = msgspec.json.Decoder(Extents).decode


def values_of(interval: Summarised) -> Iterator[tuple[str, str, float]]:
    """The group, series and value of each figure of one interval."""
    summary, assessment = interval
    for mode in summary.modes:
        if mode.known:
            yield FREQUENCY, mode.known, mode.found_hz
        if mode.known and mode.damping_ratio is not None:
            yield DAMPING, mode.known, mode.damping_ratio
    if summary.loudest_g is not None:
        yield TRAFFIC, "", summary.loudest_g
    for name, indication in assessment.indications.items() if assessment else ():
        yield from ((name, series, round(value, _DECIMALS)) for series, value in indication.values.items())


def by_series(days: Iterable[Extents], group: str) -> dict[str, list[Extent]]:
    parts = defaultdict[str, list[Extent]](list)
    for day in days:
        for series, extent in day.get(group, {}).items():
            parts[series].append(extent)
    return parts


def joined(days: Iterable[Extents], group: str) -> dict[str, Extent]:
    """Each series of the group, over all the days."""
    return {series: Extent.joined(each) for series, each in by_series(days, group).items()}


class Figures:
    def __init__(self, connection: sqlite3.Connection, intervals: Intervals) -> None:
        self._connection, self._execute, self._intervals = connection, connection.execute, intervals

    def by_day(self, structure: str, since_ns: int, until_ns: int) -> list[Extents]:
        """The extents of the intervals that end in the period, for each day of it that has any."""
        counts = self._execute(
            f"SELECT end_ns / {DAY_NS} * {DAY_NS}, count(*) FROM trend "
            "WHERE structure = ? AND end_ns > ? AND end_ns <= ? GROUP BY 1",
            (structure, since_ns, until_ns),
        ).fetchall()
        query = "SELECT start_ns, intervals, body FROM day_figures WHERE structure = ? AND start_ns BETWEEN ? AND ?"
        kept = {(day_ns, count): body for day_ns, count, body in self._execute(query, (structure, since_ns, until_ns))}
        days = []
        for day_ns, count in counts:
            is_whole = since_ns < day_ns and day_ns + DAY_NS - 1 <= until_ns
            with suppress(KeyError, ValueError, TypeError):  # One that is damaged is worked out again.
                days.append(_decode(decompress(kept[day_ns, count if is_whole else None])))
                continue
            days.append(self._worked_out(structure, max(day_ns - 1, since_ns), min(day_ns + DAY_NS - 1, until_ns)))
            if is_whole:
                self._keep(structure, day_ns, count, days[-1])
        return days

    def _worked_out(self, structure: str, since_ns: int, until_ns: int) -> Extents:
        points: dict[str, dict[str, list[tuple[float, int]]]] = {}
        for interval in self._intervals.every_summary(structure, since_ns, until_ns):
            for group, series, value in values_of(interval):
                points.setdefault(group, {}).setdefault(series, []).append((value, interval.summary.end_ns))
        return {
            group: {series: Extent.of(each) for series, each in by_series.items()}
            for group, by_series in points.items()
        }

    def _keep(self, structure: str, day_ns: int, count: int, extents: Extents) -> None:
        with suppress(sqlite3.OperationalError), nullcontext() if self._connection.in_transaction else self._connection:
            row = structure, day_ns, count, compress(msgspec.json.encode(extents))
            self._execute("REPLACE INTO day_figures VALUES (?, ?, ?, ?)", row)
