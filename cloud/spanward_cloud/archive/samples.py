"""One structure's raw data by time: what is held, and the samples themselves."""

from spanward.recordings import Trace
from spanward.times import Period
from spanward_cloud.archive.damage import sparing
from spanward_cloud.archive.extract import Extract
from spanward_cloud.archive.parts import SOUND
from spanward_cloud.database.database import Database


def read(database: Database, structure: str, nodes: list[str], since_ns: int, until_ns: int) -> list[Trace]:
    """The frames that touch the period, oldest first."""
    return sparing(
        database, lambda: Extract.of(database, structure, since_ns, until_ns).read(since_ns, until_ns, nodes)
    )


def latest_ns(database: Database, structure: str, node: str, before_ns: int) -> int | None:
    """The time at which the node's raw data last ends, at or before `before_ns`."""
    of_node = "FROM coverage WHERE structure = ?1 AND node = ?2 AND NOT misdated"
    return database.connection.execute(
        f"SELECT coalesce((SELECT ?3 {of_node} AND end_ns >= ?3 AND start_ns < ?3), "
        f"(SELECT end_ns {of_node} AND end_ns < ?3 ORDER BY end_ns DESC LIMIT 1))",
        (structure, node, before_ns),
    ).fetchone()[0]


def covered(database: Database, structure: str, since_ns: int, until_ns: int) -> list[Period]:
    """Each node's unbroken stretches that touch the period. They outlive the samples that retention has deleted."""
    query = "SELECT start_ns, end_ns FROM coverage WHERE structure = ? AND end_ns > ? AND start_ns < ? AND NOT misdated"
    return [
        (start_ns, end_ns) for start_ns, end_ns in database.connection.execute(query, (structure, since_ns, until_ns))
    ]


def kept(database: Database, structure: str, since_ns: int, until_ns: int) -> list[Period]:
    """The extent of each file and waiting pack that touches the period."""
    where = "WHERE structure = ?1 AND end_ns > ?2 AND start_ns < ?3"
    query = (
        f"SELECT start_ns, end_ns FROM archive {where} AND {SOUND} UNION ALL SELECT start_ns, end_ns FROM packs {where}"
    )
    return [
        (start_ns, end_ns) for start_ns, end_ns in database.connection.execute(query, (structure, since_ns, until_ns))
    ]
