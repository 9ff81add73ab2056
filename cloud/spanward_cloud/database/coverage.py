"""Which samples the cloud holds, as unbroken stretches. It tells new frames from repeats, and from misdated ones.

A stretch is a range of sequence numbers from one boot of one node, with the time that it covers. A run of frames is
compared with its node's stretches within a second of it.
- A run whose numbers and times lie within a stretch of the same boot is a repeat, and is dropped. The numbers alone
  would not do, since a node may restart with the same boot id.
- A run is misdated if it has no date, lies in the future, or overlaps a well-dated stretch by more than a clock's
  slack. Its stretch is marked, and never counts against the times of other frames.
- A run that overlaps by less, but by over half a sample, is kept as `Fit.OVERLAPS`.
- A run that is misdated, overlaps or is partly a repeat is halved, until each part is plain or a single frame.
- A new stretch absorbs those that it continues in number, if they are of the same boot and equally well dated.
"""

import sqlite3
from collections.abc import Iterable, Iterator
from enum import IntEnum
from itertools import pairwise

from spanward.recordings import Trace
from spanward.times import DATED_FROM_NS, SECOND_NS, Period
from spanward.wire.frames import Frame, runs


class Fit(IntEnum):
    PLAIN = 0
    OVERLAPS = 1  # A drifting clock has put a few of its samples at the times of its neighbour's.
    MISDATED = 2  # It has no date, lies in the future, or claims a time that other samples have.


def cover(
    connection: sqlite3.Connection, structure: str, frames: Iterable[Frame], latest_ns: int, keep_misdated: bool
) -> Iterator[tuple[Fit, Frame]]:
    """Note the frames as held, and yield those that are new. Nothing can have been recorded after `latest_ns`."""
    for run in runs(frames):
        yield from _cover(connection, structure, run, latest_ns, keep_misdated)


def _cover(
    connection: sqlite3.Connection, structure: str, run: list[Frame], latest_ns: int, keep_misdated: bool
) -> list[tuple[Fit, Frame]]:
    head, tail = run[0], run[-1]
    first, last = head.sequence, tail.sequence
    start_ns, end_ns = min(f.trace.start_ns for f in run), max(f.trace.end_ns for f in run)
    near = connection.execute(
        "SELECT rowid, * FROM coverage WHERE structure = ? AND node = ? AND end_ns > ? AND start_ns < ?",
        (structure, head.trace.node, start_ns - SECOND_NS, end_ns + SECOND_NS),
    ).fetchall()
    same_boot = [row for row in near if row["boot"] == head.boot]
    if _is_repeat(same_boot, (first, last), (start_ns, end_ns)):
        return []
    overlap_ns = max(
        (min(end_ns, row["end_ns"]) - max(start_ns, row["start_ns"]) for row in near if not row["misdated"]), default=0
    )
    misdated = overlap_ns > head.trace.slack_ns or not DATED_FROM_NS <= start_ns <= end_ns <= latest_ns
    collides = _collide(overlap_ns, head.trace)
    if len(run) > 1 and (
        misdated or collides or any(row["first"] <= last and first <= row["last"] for row in same_boot)
    ):
        halves = run[: len(run) // 2], run[len(run) // 2 :]
        return [fitted for half in halves for fitted in _cover(connection, structure, half, latest_ns, keep_misdated)]
    if misdated and not keep_misdated:
        return []
    for row in same_boot:
        if row["misdated"] == misdated and (row["last"] == head.sequence - 1 or row["first"] == tail.sequence + 1):
            connection.execute("DELETE FROM coverage WHERE rowid = ?", (row["rowid"],))
            first, last = min(first, row["first"]), max(last, row["last"])
            start_ns, end_ns = min(start_ns, row["start_ns"]), max(end_ns, row["end_ns"])
    stretch = structure, head.trace.node, start_ns, end_ns, head.boot, first, last, misdated
    connection.execute("INSERT INTO coverage VALUES (?, ?, ?, ?, ?, ?, ?, ?)", stretch)
    if misdated:
        return [(Fit.MISDATED, head)]
    collisions = [collides, *(_collide(a.trace.end_ns - b.trace.start_ns, a.trace) for a, b in pairwise(run))]
    return [(Fit.OVERLAPS if collision else Fit.PLAIN, frame) for collision, frame in zip(collisions, run, strict=True)]


def _is_repeat(same_boot: list[sqlite3.Row], numbers: tuple[int, int], period_ns: Period) -> bool:
    (first, last), (start_ns, end_ns) = numbers, period_ns
    # A node that has restarted into its own past runs on in a misdated stretch, within the one that it first made.
    runs_on = any(row["misdated"] and row["last"] == first - 1 for row in same_boot)
    return any(
        row["first"] <= first <= last <= row["last"]
        and row["start_ns"] <= start_ns <= end_ns <= row["end_ns"]
        and (row["misdated"] or (row["start_ns"] == start_ns if row["first"] == first else not runs_on))
        for row in same_boot
    )


def _collide(overlap_ns: int, trace: Trace) -> bool:
    """Whether the overlap is more than half a sample, so that two samples could have one time."""
    return overlap_ns * trace.rate_hz > SECOND_NS / 2
