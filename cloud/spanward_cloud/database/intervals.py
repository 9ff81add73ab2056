"""Each analysis interval's result, with a summary for charts and reports, so that a year of them reads quickly."""

import sqlite3
from collections.abc import Iterator, Sequence
from contextlib import closing
from itertools import islice
from typing import NamedTuple

import msgspec
import numpy as np

from spanward.arrays import Floats
from spanward.indicators import of_frequencies
from spanward.indicators.environment import air_temperature_c
from spanward.monitor import Assessment, Weighed
from spanward.times import DAY_NS, FOREVER_NS, SECOND_NS
from spanward.wire.messages import DAMAGED_ABOVE, WINDOW_SLACK_NS, IntervalResult
from spanward_cloud.database import indications
from spanward_cloud.database.damage import readable_rows
from spanward_cloud.database.day_files import DayFiles

_SAME_MODE = 0.005  # An identified mode that is this close to a watched one gives its damping.
_MOST_DAY_FILES = 62  # A chart of more days does with the summaries that the database has kept.
_WHOLE = "length(body) > 0"
_IN_PERIOD = "structure = ? AND end_ns > ? AND end_ns <= ?"


class ModePoint(msgspec.Struct, frozen=True, array_like=True):
    """One mode as it was found in one interval. Without a model, only the frequency is known."""

    found_hz: float
    known: str | None = None  # The name of the baseline's mode, which is its frequency.
    expected_hz: float | None = None  # The baseline's frequency at that temperature.
    band: float | None = None  # The share either side of it within which one healthy interval stays.
    damping_ratio: float | None = None


class StoredDoubt(msgspec.Struct, frozen=True):
    doubt: str | None


class Summary(msgspec.Struct, frozen=True):
    """What charts show of one interval, stored as JSON. What the indicators said is in rows of their own."""

    end_ns: int
    temperature_c: float | None  # The deck's, once its lag is known, and until then the air's.
    windows: int
    damaged: int
    loudest_g: float | None  # The RMS of the loudest window.
    scores: dict[str, float]  # By node, the mean score of all its windows.
    modes: list[ModePoint]
    judged: StoredDoubt | None = msgspec.field(name="assessment")  # None means that there was no model.


class Summarised(NamedTuple):
    summary: Summary
    assessment: Assessment | None  # None means that there was no model.


class StoredInterval(NamedTuple):
    id: int
    structure: str
    late: bool
    result: IntervalResult
    summary: Summary
    assessment: Assessment | None


class TrendRow(NamedTuple):
    """An interval that did not come late."""

    start_ns: int
    end_ns: int
    id: int
    calm: bool  # Nothing was under alarm or watch.
    has_modes: bool


class Totals(NamedTuple):
    intervals: int
    with_modes: int
    first_ns: int | None
    last_ns: int | None
    windows: int
    damaged: int


decode_result = msgspec.json.Decoder(IntervalResult).decode
_decode_summary = msgspec.json.Decoder(Summary).decode


def _union_s(starts_s: Floats, ends_s: Floats) -> float:
    """The length that these periods cover together. They are in order of their ends."""
    earliest_s = np.minimum.accumulate(starts_s[::-1])[::-1]
    return float((ends_s - np.maximum(earliest_s, np.append(0, ends_s)[:-1])).clip(0).sum())


def _damping(result: IntervalResult, frequency_hz: float) -> float | None:
    nearest = min(result.modes, key=lambda mode: abs(mode.frequency_hz - frequency_hz), default=None)
    is_same = nearest and abs(nearest.frequency_hz / frequency_hz - 1) < _SAME_MODE
    return round(nearest.damping_ratio, 4) if nearest and is_same else None


def _checked(row: sqlite3.Row) -> tuple[int, bytes]:
    decode_result(row["body"])
    return row["id"], row["body"]


class Intervals:
    """It reads the database and its day files as one. Writes join the caller's transaction."""

    def __init__(self, connection: sqlite3.Connection, day_files: DayFiles | None = None) -> None:
        self._day_files = day_files
        self._connection = connection
        self._execute = connection.execute

    def add(self, structure: str, result: IntervalResult, weighed: Weighed) -> None:
        """Store an interval. Call this after its windows have been stored, since the summary counts them."""
        summary, assessment, late = self._summary(structure, result, weighed), weighed.assessment, weighed.late
        row = structure, result.end_ns, late, msgspec.json.encode(summary), msgspec.json.encode(result)
        interval_id = self._execute("INSERT INTO intervals VALUES (NULL, ?, ?, ?, ?, ?)", row).lastrowid or 0
        if assessment:
            indications.add(
                self._connection, interval_id, structure, late, weighed.number, result.end_ns, assessment.indications
            )
        evidence = assessment.evidence if assessment and not assessment.doubt else -1
        calm = None if late else assessment is None or assessment.is_calm
        seconds = (result.end_ns - result.start_ns) / SECOND_NS
        counts = bool(result.modes), summary.windows, summary.damaged
        self._execute(
            "INSERT INTO trend VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?)",
            (structure, result.end_ns, interval_id, evidence, seconds, *counts, calm),
        )

    def summaries(self, structure: str, since_ns: int, until_ns: int, most: int) -> list[Summarised]:
        """The period's summaries, oldest first. Beyond `most`, each stretch of time gives that of most evidence."""
        period = structure, since_ns, until_ns
        query = f"SELECT count(*), min(end_ns), max(end_ns) FROM trend WHERE {_IN_PERIOD}"
        count, first_ns, last_ns = self._execute(query, period).fetchone()
        step_ns = (last_ns - first_ns) // (most - 1) + 1 if count > most else 1
        paths = self._paths(*period)
        chosen: dict[int, tuple[float, Summarised]] = {}
        for part in self._parts(paths if len(paths) <= _MOST_DAY_FILES else []):
            for evidence, summarised in part._strongest(period, step_ns):
                stretch = summarised.summary.end_ns // step_ns
                if stretch not in chosen or evidence > chosen[stretch][0]:
                    chosen[stretch] = evidence, summarised
        return [chosen[stretch][1] for stretch in sorted(chosen)]

    def every_summary(self, structure: str, since_ns: int, until_ns: int) -> Iterator[Summarised]:
        query = f"SELECT id, summary FROM intervals WHERE {_IN_PERIOD} AND {_WHOLE} ORDER BY end_ns"
        for part in self._parts(self._paths(structure, since_ns, until_ns)):
            yield from readable_rows(
                "intervals", part._execute(query, (structure, since_ns, until_ns)), part._summarised
            )

    def during(self, structure: str, since_ns: int, until_ns: int) -> Iterator[StoredInterval]:
        """Every interval that ends in the period, oldest first."""
        query = f"SELECT * FROM intervals WHERE {_IN_PERIOD} AND {_WHOLE} ORDER BY end_ns"
        for part in self._parts(self._paths(structure, since_ns, until_ns)):
            yield from readable_rows("intervals", part._execute(query, (structure, since_ns, until_ns)), part._stored)

    def after(self, after_id: int, most: int | None) -> list[StoredInterval]:
        """The intervals of all structures, in the order in which they were stored."""
        rows = self._execute(f"SELECT * FROM intervals WHERE id > ? AND {_WHOLE} ORDER BY id", (after_id,))
        with closing(rows):
            return [*islice(readable_rows("intervals", rows, self._stored), most)]

    def bodies(self, structure: str, rows: Sequence[TrendRow]) -> list[bytes]:
        """The results of these intervals as they are stored, for `decode_result`. Some may have expired."""
        paths = {path: None for row in rows for path in self._paths(structure, row.end_ns - 1, row.end_ns)}
        query = f"SELECT id, body FROM intervals WHERE id IN (SELECT value FROM json_each(?)) AND {_WHOLE}"
        ids = str([row.id for row in rows])
        found = dict(
            pair
            for part in self._parts([*paths])
            for pair in readable_rows("intervals", part._execute(query, (ids,)), _checked)
        )
        return [found[row.id] for row in rows if row.id in found]

    def ending_at(self, structure: str, late: bool, end_ns: int) -> IntervalResult | None:
        row = self._execute(
            "SELECT max(interval) FROM trend WHERE structure = ? AND end_ns = ? AND (calm IS NULL) = ?",
            (structure, end_ns, late),
        ).fetchone()
        bodies = self.bodies(structure, [TrendRow(end_ns, end_ns, row[0], True, True)] if row[0] else [])
        return next(map(decode_result, bodies), None)

    def trend(self, structure: str, since_ns: int, until_ns: int) -> list[TrendRow]:
        rows = self._execute(
            "SELECT end_ns - CAST(round(seconds * 1e9) AS INTEGER), end_ns, interval, calm, has_modes FROM trend "
            f"WHERE {_IN_PERIOD} AND calm IS NOT NULL ORDER BY end_ns",
            (structure, since_ns, until_ns),
        )
        return [TrendRow(*row) for row in rows]

    def count(self, structure: str, since_ns: int, until_ns: int) -> int:
        query = f"SELECT count(*) FROM trend WHERE {_IN_PERIOD}"
        return self._execute(query, (structure, since_ns, until_ns)).fetchone()[0]

    def totals(self, structure: str, since_ns: int, until_ns: int) -> Totals:
        row = self._execute(
            "SELECT count(*), coalesce(sum(has_modes), 0), min(end_ns), max(end_ns), "
            "coalesce(sum(windows), 0), coalesce(sum(damaged), 0) "
            f"FROM trend WHERE {_IN_PERIOD}",
            (structure, since_ns, until_ns),
        ).fetchone()
        return Totals(*row)

    def covered_s(self, structure: str, since_ns: int, until_ns: int) -> tuple[float, float]:
        """How much of the period lies in intervals, and in those that were judged. Each moment counts once."""
        query = f"SELECT end_ns, seconds, evidence >= 0 FROM trend WHERE {_IN_PERIOD} ORDER BY end_ns"
        rows = self._execute(query, (structure, since_ns, min(until_ns + DAY_NS, FOREVER_NS)))
        rows.row_factory = None
        found = np.fromiter(rows, [("end_ns", np.int64), ("seconds", float), ("judged", bool)])
        ends_s, length_s = (found["end_ns"] - since_ns) / SECOND_NS, (until_ns - since_ns) / SECOND_NS
        edges_s = np.clip([ends_s - found["seconds"], ends_s], 0, length_s)
        return _union_s(*edges_s), _union_s(*edges_s[:, found["judged"]])

    def latest(self, structure: str, before_ns: int, most: int) -> list[TrendRow]:
        """The last intervals that end by then and did not come late, oldest first."""
        query = "SELECT end_ns FROM trend WHERE structure = ? AND end_ns <= ? ORDER BY end_ns DESC LIMIT ?"
        ends_ns = [end_ns for (end_ns,) in self._execute(query, (structure, before_ns, most))]
        return self.trend(structure, ends_ns[-1] - 1, before_ns) if ends_ns else []

    def latest_ns(self, structure: str, before_ns: int) -> int | None:
        """The end of the last interval up to that time."""
        query = "SELECT max(end_ns) FROM trend WHERE structure = ? AND end_ns <= ?"
        return self._execute(query, (structure, before_ns)).fetchone()[0]

    def present_ns(self, structure: str) -> int:
        """The end of the last interval that did not come late, or 0."""
        query = "SELECT end_ns FROM trend WHERE structure = ? AND calm IS NOT NULL ORDER BY end_ns DESC LIMIT 1"
        return next((end_ns for (end_ns,) in self._execute(query, (structure,))), 0)

    def _paths(self, structure: str, since_ns: int, until_ns: int) -> list[str]:
        return self._day_files.paths(structure, since_ns, until_ns) if self._day_files else []

    def _parts(self, paths: list[str]) -> Iterator[Intervals]:
        """The intervals of each of these day files, and then those of the database."""
        yield from map(Intervals, self._day_files.read(paths) if self._day_files else ())
        yield self

    def _strongest(self, period: tuple[str, int, int], step_ns: int) -> Iterator[tuple[float, Summarised]]:
        """For each step of time, the summary with most evidence among those that are here, after that evidence."""
        query = f"SELECT coalesce(min(end_ns), {FOREVER_NS}) FROM intervals WHERE structure = ? AND {_WHOLE}"
        (whole_from_ns,) = self._execute(query, period[:1]).fetchone()
        query = "SELECT coalesce(max(end_ns), 0) FROM day_files WHERE structure = ?"
        (filed_until_ns,) = self._execute(query, period[:1]).fetchone() if self._day_files else (0,)
        rows = self._execute(
            f"SELECT id, summary, most FROM (SELECT interval, max(evidence) AS most FROM trend WHERE {_IN_PERIOD} "
            "AND (end_ns >= ? OR EXISTS (SELECT 1 FROM intervals WHERE id = interval)) GROUP BY end_ns / ?) "
            "JOIN intervals ON id = interval",
            (*period, max(whole_from_ns, filed_until_ns), step_ns),
        )
        return readable_rows("intervals", rows, lambda row: (row["most"], self._summarised(row)))

    def _summary(self, structure: str, result: IntervalResult, weighed: Weighed) -> Summary:
        nodes = self._execute(
            "SELECT node, count(*) AS windows, total(score > ?) AS damaged, max(rms_g) AS loudest_g, "
            f"avg(score) AS score FROM results WHERE {_IN_PERIOD} AND late = ? GROUP BY node",
            (DAMAGED_ABOVE, structure, result.start_ns, result.end_ns + WINDOW_SLACK_NS, weighed.late),
        ).fetchall()
        assessment, modes = weighed.assessment, [ModePoint(mode.frequency_hz) for mode in result.modes]
        if assessment and weighed.model:
            indicator = of_frequencies(weighed.model.baseline)[0]
            observation = assessment.of(indicator.name).observation
            tracked = indicator.tracked(weighed.model.baseline, observation) if observation else []
            modes = [
                ModePoint(
                    round(m.found_hz, 5),
                    m.name,
                    round(m.expected_hz, 5),
                    round(m.band, 5),
                    _damping(result, m.found_hz),
                )
                for m in tracked
            ]
        deck_c = assessment.deck_c if assessment else None
        return Summary(
            end_ns=result.end_ns,
            temperature_c=air_temperature_c(result) if deck_c is None else round(deck_c, 2),
            windows=sum(node["windows"] for node in nodes),
            damaged=int(sum(node["damaged"] for node in nodes)),
            loudest_g=max((node["loudest_g"] for node in nodes), default=None),
            scores={node["node"]: round(node["score"], 3) for node in nodes if node["score"] is not None},
            modes=modes,
            judged=StoredDoubt(assessment.doubt) if assessment else None,
        )

    def _summarised(self, row: sqlite3.Row) -> Summarised:
        summary = _decode_summary(row["summary"])
        if summary.judged is None:
            return Summarised(summary, None)
        by_indicator = indications.of_interval(self._connection, row["id"])
        return Summarised(summary, Assessment(summary.end_ns, summary.judged.doubt, by_indicator))

    def _stored(self, row: sqlite3.Row) -> StoredInterval:
        result = decode_result(row["body"])
        return StoredInterval(row["id"], row["structure"], bool(row["late"]), result, *self._summarised(row))
