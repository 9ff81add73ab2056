"""What is missing of a structure's raw data. It follows from what is held, so a loss shows though nobody reported it.

Between two stretches of a node there is a gap, unless:
- their sequence numbers run on, or the node's duty cycle explains it: the node was resting; or
- the first ends where no more was meant to come, as in `events` mode.

The gaps that gateways report add their causes. Samples that were damaged in storage are gaps too, and so is the time
for which a node has had a sensor alarm for silence.
"""

from bisect import bisect_left, insort
from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple

from spanward.times import FOREVER_NS, SECOND_NS, Period
from spanward.wire.messages import INTERVAL_NS
from spanward_cloud.archive import damage
from spanward_cloud.database.database import Database

_LEAST_S, _LEAST_UNREPORTED_S = 0.005, 0.1
_HELD_NS = "total(max(min(end_ns, ?3) - max(start_ns, ?2), 0) * NOT misdated)"
_REPORTED = """
    SELECT DISTINCT node, start_ns, end_ns, cause, frames IS NULL FROM gaps
    WHERE structure = ?1 AND end_ns > ?2 AND start_ns < ?3 ORDER BY start_ns"""
_STRETCHES = """
    SELECT start_ns, end_ns, boot, first, last FROM coverage
    WHERE structure = ?1 AND node = ?2 AND NOT misdated AND end_ns > ?3 AND start_ns < ?4 ORDER BY end_ns"""
# The skipped frames are taken to be as long as those that follow.
_HOLES = """
    SELECT node, from_ns, start_ns, iif(same_boot AND skipped > 0, skipped * frame_s, NULL) FROM (
        SELECT node, start_ns, lag(end_ns) OVER node AS from_ns, boot = lag(boot) OVER node AS same_boot,
            first - lag(last) OVER node - 1 AS skipped, (end_ns - start_ns) / 1e9 / (last - first + 1) AS frame_s
        FROM coverage WHERE structure = ?1 AND NOT misdated WINDOW node AS (PARTITION BY node ORDER BY end_ns)
    ) AS hole
    WHERE from_ns < start_ns AND start_ns > ?2 AND from_ns < ?3 AND NOT (same_boot AND skipped = 0) AND NOT EXISTS (
        SELECT 1 FROM unsent WHERE structure = ?1 AND end_ns >= hole.from_ns AND unsent.start_ns <= hole.from_ns
    )"""
# While a clock is wrong, or is stepped back, only the numbers show how much is missing.
_SKIPS = """
    SELECT node, iif(was_misdated, from_ns, max(from_ns, start_ns)), from_ns + CAST(skipped_ns AS INTEGER) FROM (
        SELECT node, start_ns, misdated, lag(misdated) OVER boot AS was_misdated, lag(end_ns) OVER boot AS from_ns,
            (first - lag(last) OVER boot - 1) * min(frame_ns, lag(frame_ns) OVER boot) AS skipped_ns
        FROM (SELECT *, (end_ns - start_ns) / (last - first + 1.0) AS frame_ns FROM coverage WHERE structure = ?1)
        WINDOW boot AS (PARTITION BY node, boot ORDER BY first)
    ) AS skip
    WHERE skipped_ns > 0 AND (was_misdated OR (NOT misdated AND skipped_ns > 1.01 * (start_ns - from_ns) + 2e9))
    AND from_ns + skipped_ns > ?2 AND from_ns < ?3 AND NOT EXISTS (
        SELECT 1 FROM unsent WHERE structure = ?1 AND end_ns >= skip.from_ns AND unsent.start_ns <= skip.from_ns
    )"""


class Tally(NamedTuple):
    """How much of one node's raw data is held, lost and misdated."""

    held_s: float = 0.0
    lost_s: float = 0.0
    gaps: int = 0
    misdated_s: float = 0.0


class Missing(NamedTuple):
    node: str
    start_ns: int
    end_ns: int
    seconds: float
    cause: str


def missing(database: Database, structure: str, since_ns: int, until_ns: int) -> list[Missing]:
    """The gaps that touch the period and that late frames have not filled, newest first."""
    entry = database.inventory.entries(structure).get(structure)
    pauses_s = {node: each.pause_s for node, each in entry.nodes.items()} if entry else {}
    gaps = []
    for gap, may_be_a_pause in _gaps(database, (structure, since_ns, until_ns)):
        awake_s = pauses_s.get(gap.node, 0) - (gap.end_ns - gap.start_ns) / SECOND_NS
        is_a_pause = may_be_a_pause and 0 <= awake_s <= min(
            2 * INTERVAL_NS / SECOND_NS, 0.9 * pauses_s.get(gap.node, 0)
        )
        gaps += [gap] if gap.seconds > _LEAST_S and not is_a_pause else []
    gaps += [
        silence
        for silence in _silences(database, structure, since_ns, until_ns)
        if not any(g.node == silence.node and g.start_ns < silence.end_ns and silence.start_ns < g.end_ns for g in gaps)
    ]
    return sorted(gaps, key=lambda gap: -gap.end_ns)


def tallies(
    database: Database, structure: str, since_ns: int, until_ns: int, gaps: list[Missing] | None = None
) -> dict[str, Tally]:
    """Each node's tally for the period, whose `gaps` the caller may have. All misdated data counts."""
    rows = database.connection.execute(
        f"SELECT node, {_HELD_NS} / 1e9, "
        "total((end_ns - start_ns) * misdated) / 1e9 FROM coverage WHERE structure = ?1 GROUP BY node",
        (structure, since_ns, until_ns),
    )
    by_node = {node: Tally(held_s, misdated_s=misdated_s) for node, held_s, misdated_s in rows}
    for gap in missing(database, structure, since_ns, until_ns) if gaps is None else gaps:
        tally = by_node.get(gap.node, Tally())
        lost_s = min(gap.seconds, (min(gap.end_ns, until_ns) - max(gap.start_ns, since_ns)) / SECOND_NS)
        held_s = tally.held_s - lost_s * gap.cause.startswith(damage.CAUSE)
        by_node[gap.node] = Tally(held_s, tally.lost_s + lost_s, tally.gaps + 1, tally.misdated_s)
    return by_node


def _gaps(database: Database, period: tuple[str, int, int]) -> Iterator[tuple[Missing, bool]]:
    """Each gap, and whether it lies between two boots, where the numbers cannot tell it from a pause."""
    reported: dict[str, list[Missing]] = defaultdict(list)
    for node, from_ns, to_ns, cause, between_boots in database.connection.execute(_REPORTED, period).fetchall():
        is_damage = cause.startswith(damage.CAUSE)
        for start_ns, end_ns in (
            [(from_ns, to_ns)] if is_damage else _unfilled(database, period[0], node, from_ns, to_ns)
        ):
            is_told = _reported_s(reported[node], start_ns, end_ns) > (end_ns - start_ns) / SECOND_NS - _LEAST_S
            if end_ns > period[1] and start_ns < period[2] and not is_told:
                insort(reported[node], gap := Missing(node, start_ns, end_ns, (end_ns - start_ns) / SECOND_NS, cause))
                yield gap, between_boots and not is_damage
    for node, start_ns, end_ns, skipped_s in database.connection.execute(_HOLES, period):
        length_s = (end_ns - start_ns) / SECOND_NS
        unreported_s = min(length_s, skipped_s or length_s) - _reported_s(reported[node], start_ns, end_ns)
        if unreported_s > _LEAST_UNREPORTED_S:
            yield Missing(node, start_ns, end_ns, unreported_s, "not held"), skipped_s is None
    for node, start_ns, end_ns in database.connection.execute(_SKIPS, period):
        yield Missing(node, start_ns, end_ns, (end_ns - start_ns) / SECOND_NS, "not held; its clock was wrong"), False


def _unfilled(database: Database, structure: str, node: str, from_ns: int, to_ns: int) -> Iterator[Period]:
    """What is left of a reported gap by frames that came late or through another gateway, and by rests among them."""
    following = None
    rows = database.connection.execute(_STRETCHES, (structure, node, from_ns - SECOND_NS, to_ns + SECOND_NS))
    for start_ns, end_ns, boot, first, last in rows.fetchall():
        if from_ns < min(start_ns, to_ns) and (boot, first) != following:
            yield from_ns, min(start_ns, to_ns)
        from_ns, following = max(from_ns, end_ns), (boot, last + 1)
    if from_ns < to_ns:
        yield from_ns, to_ns


def _silences(database: Database, structure: str, since_ns: int, until_ns: int) -> Iterator[Missing]:
    for alarm in (case.alarm for case in database.cases.during(structure, since_ns, FOREVER_NS)):
        if (alarm.finding.kind, alarm.finding.key) == ("sensor", "silent"):
            node, start_ns = alarm.finding.nodes[0], alarm.finding.since_ns + INTERVAL_NS
            end_ns = alarm.cleared_ns - INTERVAL_NS if alarm.cleared_ns else database.intervals.present_ns(structure)
            query = f"SELECT {_HELD_NS} FROM coverage WHERE structure = ?1 AND node = ?4 AND end_ns > ?2"
            (held_ns,) = database.connection.execute(query, (structure, start_ns, end_ns, node)).fetchone()
            if start_ns < until_ns and since_ns < end_ns and end_ns - start_ns - held_ns > INTERVAL_NS:
                yield Missing(node, start_ns, end_ns, (end_ns - start_ns - held_ns) / SECOND_NS, "node silent")


def _reported_s(gaps: list[Missing], start_ns: int, end_ns: int) -> float:
    """How much of the period lies in these gaps, which are in order."""
    first, stop = (bisect_left(gaps, time_ns, key=lambda gap: gap.start_ns) for time_ns in (start_ns, end_ns))
    near = gaps[max(first - 1, 0) : stop]
    return sum(max(min(gap.end_ns, end_ns) - max(gap.start_ns, start_ns), 0) for gap in near) / SECOND_NS
