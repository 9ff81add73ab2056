"""Reading and writing the database's tables. Writes join the caller's `transaction`, but cursors commit at once."""

import sqlite3
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import chain
from pathlib import Path

from spanward.errors import InputError
from spanward.monitor import Weighed
from spanward.times import FOREVER_NS, SECOND_NS
from spanward.wire.frames import Frame
from spanward.wire.messages import Gap, IntervalResult, Parcel, ShockEvent, WindowResult
from spanward.wire.packs import pack
from spanward_cloud.database import reorder
from spanward_cloud.database.accounts import Accounts
from spanward_cloud.database.audit import Audit
from spanward_cloud.database.cases import Cases
from spanward_cloud.database.coverage import Fit, cover
from spanward_cloud.database.damage import Damage
from spanward_cloud.database.day_files import DayFiles
from spanward_cloud.database.figures import Figures
from spanward_cloud.database.intervals import Intervals, StoredInterval
from spanward_cloud.database.inventory import Inventory
from spanward_cloud.database.monitors import Monitors
from spanward_cloud.database.notified import Notified
from spanward_cloud.database.recipients import Recipients
from spanward_cloud.database.registry import Registry
from spanward_cloud.database.remarks import Remarks
from spanward_cloud.database.schema import connect, require_database

_SEQUEL_NS = 70 * SECOND_NS  # A sequel comes within this time of its shock.


class Database:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.connection = connect(folder)
        self.cases = Cases(self.connection)
        self.accounts = Accounts(self.connection)
        self.registry = Registry(self.connection)
        self.inventory = Inventory(self.connection)
        self.damage = Damage(self.connection)
        self.day_files = DayFiles(self.connection, folder)
        self.intervals = Intervals(self.connection, self.day_files)
        self.monitors = Monitors(self.connection, self.intervals)
        self.figures = Figures(self.connection, self.intervals)
        self.audit = Audit(self.connection)
        self.recipients = Recipients(self.connection)
        self.remarks = Remarks(self.connection)
        self.notified = Notified(self.connection)

    @classmethod
    def existing(cls, folder: Path) -> Database:
        require_database(folder)
        return cls(folder)

    def location(self, bucket: str | None) -> str:
        """The location of an archive file: its bucket's URL if it has one, and otherwise the cloud's folder."""
        return bucket or str(self.folder.resolve())

    def close(self) -> None:
        self.connection.close()

    @contextmanager
    def transaction(self) -> Iterator[None]:
        """A write transaction. It takes the lock at once, so what it reads is still so when it writes."""
        with self.connection:
            self.connection.execute("BEGIN IMMEDIATE")
            yield

    @contextmanager
    def read_transaction(self) -> Iterator[None]:
        with self.connection:
            self.connection.execute("BEGIN")
            yield

    def structures(self) -> list[str]:
        query = "SELECT structure FROM monitors UNION SELECT structure FROM versions UNION SELECT id FROM structures"
        return sorted(name for (name,) in self.connection.execute(query))

    def require(self, structure: str) -> None:
        if structure not in (known := self.structures()):
            raise InputError(f"the database has no structure '{structure}'. It has: {', '.join(known) or 'none yet'}")

    def add_frames(
        self, structure: str, frames: list[Frame], packed: bytes | None, latest_ns: int, keep_misdated: bool = True
    ) -> list[Frame]:
        """Store the frames that are not repeats, and return the misdated ones. `packed` is all of them as one pack."""
        by_fit: dict[Fit, list[Frame]] = defaultdict(list)
        for fit, frame in cover(self.connection, structure, frames, latest_ns, keep_misdated):
            by_fit[fit].append(frame)
        for fit, of_fit in by_fit.items():
            traces = [frame.trace for frame in of_fit]
            extent = sum(map(len, traces)), min(t.start_ns for t in traces), max(t.end_ns for t in traces)
            body = packed if packed and len(of_fit) == len(frames) else pack(of_fit)
            self.connection.execute(
                "INSERT INTO packs VALUES (NULL, ?, ?, ?, ?, ?, ?)", (structure, fit, *extent, body)
            )
        return by_fit[Fit.MISDATED]

    def add_gap(self, structure: str, gap: Gap) -> None:
        self.connection.execute(
            "INSERT INTO gaps VALUES (NULL, ?, ?, ?, ?, ?, ?)",
            (structure, gap.node, gap.start_ns, gap.end_ns, gap.frames, gap.cause),
        )

    def note_unsent(self, structure: str, since_ns: int, until_ns: int) -> None:
        """Note a period in which raw data may stop without being lost."""
        period = structure, since_ns, until_ns
        if not self.connection.execute(
            "UPDATE unsent SET start_ns = min(start_ns, ?2), end_ns = max(end_ns, ?3) "
            "WHERE structure = ?1 AND end_ns >= ?2 AND start_ns <= ?3",
            period,
        ).rowcount:
            self.connection.execute("INSERT INTO unsent VALUES (?, ?, ?)", period)

    def add_event(self, structure: str, weighed: Weighed) -> None:
        execute = self.connection.execute
        match weighed.event:
            case WindowResult() as w:
                verdict = (w.verdict.model, w.verdict.score, w.verdict.doubt) if w.verdict else (None, None, None)
                row = structure, w.node, w.start_ns, w.end_ns, w.rms_g, w.threshold_g, w.temperature_c, *verdict
                execute("INSERT INTO results VALUES (NULL, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)", (*row, weighed.late))
            case ShockEvent() as shock:
                self._add_shock(structure, shock)
            case IntervalResult() as result:
                self.intervals.add(structure, result, weighed)

    def _add_shock(self, structure: str, shock: ShockEvent) -> None:
        """A sequel brings the row of its node's shock up to date, if there is one."""
        execute = self.connection.execute
        size = shock.axis, shock.peak_g, shock.over_traffic
        query = "SELECT id FROM shocks WHERE structure = ? AND node = ? AND end_ns BETWEEN ? AND ? ORDER BY end_ns DESC"
        place = structure, shock.node, shock.end_ns - _SEQUEL_NS, shock.end_ns
        if shock.is_sequel and (earlier := execute(query, place).fetchone()):
            execute("UPDATE shocks SET clipped = max(clipped, ?) WHERE id = ?", (shock.clipped, earlier["id"]))
            update = "UPDATE shocks SET axis = ?1, peak_g = ?2, over_traffic = ?3 WHERE id = ?4 AND peak_g < ?2"
            execute(update, (*size, earlier["id"]))
        else:
            row = structure, shock.node, shock.axis, shock.end_ns, shock.peak_g, shock.over_traffic, shock.clipped
            execute("INSERT INTO shocks VALUES (NULL, ?, ?, ?, ?, ?, ?, ?)", row)

    def shocks(self, structure: str, since_ns: int, until_ns: int) -> list[ShockEvent]:
        rows = self.connection.execute(
            "SELECT node, axis, end_ns, peak_g, over_traffic, clipped FROM shocks "
            "WHERE structure = ? AND end_ns >= ? AND end_ns < ? ORDER BY end_ns",
            (structure, since_ns, until_ns),
        )
        return [
            ShockEvent(node, axis, end_ns, peak_g, over_traffic, bool(clipped))
            for node, axis, end_ns, peak_g, over_traffic, clipped in rows
        ]

    def request_raw_data(self, structure: str, since_ns: int, until_ns: int) -> None:
        """Ask the gateway for the period's raw data, and spare it from expiry."""
        period_ns = max(since_ns, 0), min(until_ns, FOREVER_NS)
        self.connection.execute("REPLACE INTO wanted VALUES (NULL, ?, ?, ?)", (structure, *period_ns))

    def newly_wanted(self, after_id: int) -> list[tuple[str, int]]:
        """Each structure with a wanted period after `after_id`, and the id of its latest."""
        rows = self.connection.execute(
            "SELECT structure, max(id) FROM wanted NOT INDEXED WHERE id > ? GROUP BY 1", (after_id,)
        )
        return [(structure, latest) for structure, latest in rows]

    def wanted(self, structure: str, most: int) -> list[tuple[int, int]]:
        """The periods whose raw data is wanted, latest request first."""
        rows = self.connection.execute(
            "SELECT since_ns, until_ns FROM wanted WHERE structure = ? ORDER BY id DESC LIMIT ?", (structure, most)
        )
        return [(since_ns, until_ns) for since_ns, until_ns in rows]

    def windows(self, structure: str, since_ns: int, until_ns: int) -> Iterator[sqlite3.Row]:
        """The windows that end in the period, oldest first, with their verdicts."""
        query = (
            "SELECT node, start_ns, end_ns, rms_g, temperature_c, model, score, doubt FROM results "
            "WHERE structure = ? AND end_ns > ? AND end_ns <= ? ORDER BY end_ns"
        )
        period = structure, since_ns, until_ns
        for connection in chain(self.day_files.read(self.day_files.paths(*period)), [self.connection]):
            yield from connection.execute(query, period)

    def free_space(self, since_ns: int) -> list[tuple[int, int]]:
        """The readings of the disk since then, oldest first, each as its time and the free bytes."""
        rows = self.connection.execute("SELECT at_ns, free_bytes FROM disk WHERE at_ns > ? ORDER BY 1", (since_ns,))
        return [(at_ns, free_bytes) for at_ns, free_bytes in rows]

    def note_free_space(self, now_ns: int, free_bytes: int, keep_since_ns: int) -> None:
        self.connection.execute("DELETE FROM disk WHERE at_ns <= ?", (keep_since_ns,))
        self.connection.execute("INSERT INTO disk VALUES (?, ?)", (now_ns, free_bytes))

    def reports_in_order(self, structure: str, parcel: Parcel) -> Iterator[reorder.Arrival]:
        return reorder.in_order(self.connection, structure, parcel)

    def has_several_sources(self, structure: str) -> bool:
        """Whether its reports have ever come from more than one outbox."""
        query = "SELECT count(*) > 1 FROM outboxes WHERE structure = ?"
        return bool(self.connection.execute(query, (structure,)).fetchone()[0])

    def rows_after(self, table: str, after_id: int, most: int) -> list[sqlite3.Row]:
        return self.connection.execute(
            f"SELECT * FROM {table} WHERE id > ? ORDER BY id LIMIT ?", (after_id, most)
        ).fetchall()

    def cursor(self, name: str) -> int:
        """The id of the last row that the named feed has dealt with, or 0."""
        row = self.connection.execute("SELECT id FROM cursors WHERE name = ?", (name,)).fetchone()
        return row["id"] if row else 0

    def rewind(self, prefix: str) -> None:
        """Reset the cursors whose names begin with `prefix`, and mark every merged file and day file as unfed."""
        with self.connection:
            self.connection.execute("DELETE FROM cursors WHERE name LIKE ? || ' %'", (prefix,))
            self.connection.execute("UPDATE archive SET unfed = 1 WHERE last_id IS NULL")
            self.connection.execute("UPDATE day_files SET unfed = 1")

    def move_cursor(self, name: str, to_id: int) -> None:
        with self.connection:
            self.connection.execute("REPLACE INTO cursors VALUES (?, ?)", (name, to_id))

    def filed_results(self, paths: list[str]) -> Iterator[tuple[list[sqlite3.Row], list[StoredInterval]]]:
        """The windows and the intervals of each of these day files."""
        for day in self.day_files.read(paths):
            yield day.execute("SELECT * FROM results").fetchall(), Intervals(day).after(0, None)
