"""Setting aside a pack or a file that cannot be read, so that it costs only its own samples.

Those become gaps. A pack moves to the table `unreadable`. A file stays listed but is marked, and moves to the folder
`damaged`; if a sound copy takes its place, `heal` undoes all that.
"""

import logging
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import suppress

from spanward.times import Period
from spanward_cloud.archive.extract import Extract
from spanward_cloud.archive.parts import SOUND, Damaged, Part, title_of
from spanward_cloud.database.coverage import Fit
from spanward_cloud.database.database import Database

log = logging.getLogger(__name__)

CAUSE = "damaged in storage: "
_LEAST_NS = 60_000_000  # Neighbouring frames may be this far apart.


def sparing[T](database: Database, action: Callable[[], T]) -> T:
    """The result of the action, which is tried again after each damaged part that it meets has been set aside."""
    met = set[str | int]()
    while True:
        try:
            return action()
        except Damaged as error:
            if error.name in met:
                raise
            met.add(error.name)
            set_aside(database, error.name)


def set_aside(database: Database, name: str | int) -> None:
    """Set a part aside, if it is still listed and really cannot be read. It may only have been merged or moved."""
    is_pack, execute = isinstance(name, int), database.connection.execute
    query = "SELECT * FROM packs WHERE id = ?" if is_pack else f"SELECT * FROM archive WHERE path = ? AND {SOUND}"
    if (row := execute(query, (name,)).fetchone()) is None:
        return
    try:
        _ = Part.of_pack(row).frames() if is_pack else Part.of_file(database, row).table()
        return
    except Damaged as error:
        why = error.why
    is_dated = row["fit"] != Fit.MISDATED if is_pack else row["path"].startswith("archive/")
    lost = [*unheld(database, row["structure"], row["start_ns"], row["end_ns"])] if is_dated else []
    with database.transaction():
        if execute(query, (name,)).fetchone() != row:
            return
        note_lost(database, row["structure"], lost, title_of(name))
        if isinstance(name, int):
            log.error("%s: %s is damaged, and is set aside: %s", row["structure"], title_of(name), why)
            database.damage.keep(f"{title_of(name)} of {row['structure']}", why, row["body"])
            execute("DELETE FROM packs WHERE id = ?", (name,))
            return
        database.damage.mark(name, why)
    with suppress(OSError):
        (database.folder / "damaged" / name).parent.mkdir(parents=True, exist_ok=True)
        (database.folder / name).rename(database.folder / "damaged" / name)


def heal(database: Database, path: str) -> None:
    with database.transaction():
        database.damage.unmark(path)
        database.connection.execute("DELETE FROM gaps WHERE cause = ?", (CAUSE + path,))


def note_lost(database: Database, structure: str, lost: list[tuple[str, int, int]], where: str) -> None:
    rows = ((structure, *gap, CAUSE + where) for gap in lost)
    database.connection.executemany("INSERT INTO gaps VALUES (NULL, ?, ?, ?, ?, NULL, ?)", rows)


def unheld(database: Database, structure: str, since_ns: int, until_ns: int) -> Iterator[tuple[str, int, int]]:
    """Each node and period whose samples once came, but can be read nowhere and are not yet noted as damaged."""
    period, execute = (structure, since_ns, until_ns), database.connection.execute
    where = "WHERE structure = ?1 AND end_ns > ?2 AND start_ns < ?3"
    query = f"SELECT node, max(start_ns, ?2), min(end_ns, ?3) FROM coverage {where} AND NOT misdated"
    stretches, accounted = execute(query, period).fetchall(), defaultdict[str, list[Period]](list)
    for node, *gap in execute(
        f"SELECT node, start_ns, end_ns FROM gaps {where} AND cause LIKE ?4", (*period, f"{CAUSE}%")
    ):
        accounted[node].append((gap[0], gap[1]))
    for part in Extract.of(database, *period, read_now=False).parts:
        with suppress(Damaged):
            for trace in Extract([part]).read(since_ns, until_ns):
                accounted[trace.node].append((trace.start_ns, trace.end_ns))
    for node, from_ns, to_ns in stretches:
        for start_ns, end_ns in sorted([*accounted[node], (to_ns, to_ns)]):
            if min(start_ns, to_ns) - from_ns > _LEAST_NS:
                yield node, from_ns, min(start_ns, to_ns)
            from_ns = max(from_ns, end_ns)
