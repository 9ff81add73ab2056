"""What is missing of a structure's raw data. It follows from what is held, so a loss shows though nobody reported it.

Between two stretches of a node there is a gap, unless:
- their sequence numbers run on, or the node's duty cycle explains it: the node was resting; or
- the first ends where no more was meant to come, as in `events` mode.

The gaps that gateways report add their causes. Samples that were damaged in storage are gaps too.
"""

from bisect import bisect_left
from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple

from spanward.times import SECOND_NS
from spanward.wire.messages import INTERVAL_NS
from spanward_cloud.archive import damage
from spanward_cloud.database.database import Database

_LEAST_S, _LEAST_UNREPORTED_S = 0.005, 0.1
_REPORTED = """
    SELECT DISTINCT node, start_ns, end_ns, (end_ns - start_ns - (
        SELECT total(min(c.end_ns, g.end_ns) - max(c.start_ns, g.start_ns)) FROM coverage AS c
        WHERE (c.structure, c.node) = (g.structure, g.node) AND NOT misdated AND cause NOT LIKE ?4
        AND c.end_ns > g.start_ns AND c.start_ns < g.end_ns
    )) / 1e9, cause, frames IS NULL AND cause NOT LIKE ?4
    FROM gaps AS g WHERE structure = ?1 AND end_ns > ?2 AND start_ns < ?3 ORDER BY start_ns"""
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
    seconds: float  # Its length, less what came late after all.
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
    return sorted(gaps, key=lambda gap: -gap.end_ns)


def tallies(database: Database, structure: str, since_ns: int, until_ns: int) -> dict[str, Tally]:
    """Each node's tally for the period. Misdated data belongs to no period, so all of it counts."""
    rows = database.connection.execute(
        "SELECT node, total(max(min(end_ns, ?3) - max(start_ns, ?2), 0) * NOT misdated) / 1e9, "
        "total((end_ns - start_ns) * misdated) / 1e9 FROM coverage WHERE structure = ?1 GROUP BY node",
        (structure, since_ns, until_ns),
    )
    by_node = {node: Tally(held_s, misdated_s=misdated_s) for node, held_s, misdated_s in rows}
    for gap in missing(database, structure, since_ns, until_ns):
        tally = by_node.get(gap.node, Tally())
        lost_s = min(gap.seconds, (min(gap.end_ns, until_ns) - max(gap.start_ns, since_ns)) / SECOND_NS)
        held_s = tally.held_s - lost_s * gap.cause.startswith(damage.CAUSE)
        by_node[gap.node] = Tally(held_s, tally.lost_s + lost_s, tally.gaps + 1, tally.misdated_s)
    return by_node


def _gaps(database: Database, period: tuple[str, int, int]) -> Iterator[tuple[Missing, bool]]:
    """Each gap, and whether it lies between two boots, where the numbers cannot tell it from a pause."""
    reported: dict[str, list[Missing]] = defaultdict(list)
    for *fields, between_boots in database.connection.execute(_REPORTED, (*period, f"{damage.CAUSE}%")):
        reported[fields[0]].append(gap := Missing(*fields))
        yield gap, between_boots
    for node, start_ns, end_ns, skipped_s in database.connection.execute(_HOLES, period):
        length_s = (end_ns - start_ns) / SECOND_NS
        unreported_s = min(length_s, skipped_s or length_s) - _reported_s(reported[node], start_ns, end_ns)
        if unreported_s > _LEAST_UNREPORTED_S:
            yield Missing(node, start_ns, end_ns, unreported_s, "not held"), skipped_s is None


def _reported_s(gaps: list[Missing], start_ns: int, end_ns: int) -> float:
    """How much of the period lies in these gaps, which are in order."""
    first, stop = (bisect_left(gaps, time_ns, key=lambda gap: gap.start_ns) for time_ns in (start_ns, end_ns))
    near = gaps[max(first - 1, 0) : stop]
    return sum(max(min(gap.end_ns, end_ns) - max(gap.start_ns, start_ns), 0) for gap in near) / SECOND_NS
