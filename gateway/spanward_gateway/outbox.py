"""The gateway's disk: each structure's journal and checkpoint, and parcels until the cloud acknowledges them.

- A parcel is a report of events or a pack of samples. It stays until it is acknowledged, or dropped by `cap.py`.
- Parcels are numbered in the order in which they are put, and no number is used twice.
- Each report names the structure's report before it, so the cloud can put them in order when an urgent one overtakes.
  Once the outbox holds no earlier report, the name is left out, and the cloud does not wait.
- `KEPT` samples are not sent unless `release` makes them `SAMPLES`.
- Saving a checkpoint empties that structure's journal.
- Parcels, checkpoints and the journal all carry checksums. What is found damaged is kept in the table `damage`.
"""

import logging
import secrets
import time
import zlib
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from enum import IntEnum
from pathlib import Path
from typing import NamedTuple

import msgspec

from spanward.names import is_id
from spanward.sqlite import Migration, open_database
from spanward.times import DAY_NS
from spanward.wire.messages import Parcel
from spanward_gateway import version_1

log = logging.getLogger(__name__)

_DAMAGE_SHOWN_NS = 7 * DAY_NS
_DAMAGE_KEPT = 100
_decode_frames = msgspec.msgpack.Decoder(list[bytes]).decode
_NO_FRAMES = msgspec.msgpack.encode([])
_NAMES = """SELECT CAST(name AS TEXT) FROM structures UNION SELECT CAST(structure AS TEXT) FROM parcels
    UNION SELECT CAST(structure AS TEXT) FROM journal"""
MIGRATIONS: list[Migration] = [
    """
    CREATE TABLE outbox (stream INTEGER NOT NULL, last_number INTEGER NOT NULL);
    CREATE TABLE structures (name TEXT PRIMARY KEY, last_report INTEGER);
    CREATE TABLE checkpoints (structure TEXT PRIMARY KEY, body BLOB NOT NULL);
    -- Frames as they came since the checkpoint, and whether all up to here had gone into reports and packs.
    CREATE TABLE journal (
        id INTEGER PRIMARY KEY,
        structure TEXT NOT NULL, reported INTEGER NOT NULL, packed INTEGER NOT NULL, frames BLOB NOT NULL
    );
    CREATE INDEX journal_by_structure ON journal (structure, id);
    CREATE TABLE parcels (
        number INTEGER PRIMARY KEY, structure TEXT NOT NULL, lane INTEGER NOT NULL, after INTEGER,
        start_ns INTEGER, end_ns INTEGER, body BLOB NOT NULL
    );
    CREATE INDEX parcels_in_turn ON parcels (structure, lane, number);
    CREATE INDEX parcels_by_age ON parcels (lane, number)
    """,
    version_1.upgrade,
]


class Priority(IntEnum):
    """The priorities of parcels, in the order in which they are sent."""

    URGENT = 0  # A report that holds a shock.
    REPORT = 1
    SAMPLES = 2
    KEPT = 3  # Samples that are sent only if they are asked for.


class Entry(NamedTuple):
    """A row of the journal: new frames, and whether all up to here have gone into reports and into packs."""

    frames: list[bytes]
    reported: bool
    packed: bool


class ParcelContent(NamedTuple):
    """The content of a parcel that has no number yet. A pack of samples also has its period."""

    priority: Priority
    body: bytes
    start_ns: int | None = None
    end_ns: int | None = None


class Outbox:
    """All writes join the caller's `transaction`."""

    def __init__(self, path: Path) -> None:
        self.changed: set[str] = set()  # The structures that may have more to send.
        self._connection = open_database(path, MIGRATIONS)
        self._execute = self._connection.execute
        with self._connection:
            self._execute(
                "INSERT INTO outbox SELECT ?, 0 WHERE NOT EXISTS (SELECT * FROM outbox)", (secrets.randbits(32),)
            )
        (self.id,) = self._execute("SELECT id FROM outbox").fetchone()
        sizes = self._execute("SELECT priority, sum(length(body)) FROM parcels GROUP BY priority")
        self._bytes = dict.fromkeys(Priority, 0) | dict(sizes)

    def close(self) -> None:
        self._connection.close()

    @contextmanager
    def transaction(self) -> Iterator[None]:
        bytes_before = dict(self._bytes)
        try:
            with self._connection:
                yield
        except BaseException:
            self._bytes = bytes_before
            raise

    @property
    def size_bytes(self) -> int:
        return sum(self._bytes.values())

    @property
    def backlog_bytes(self) -> int:
        return self.size_bytes - self._bytes[Priority.KEPT]

    @property
    def reusable_bytes(self) -> int:
        """The room in the file that freed parcels have left."""
        return self._execute(
            "SELECT freelist_count * page_size FROM pragma_freelist_count, pragma_page_size"
        ).fetchone()[0]

    def structures(self) -> list[str]:
        return [name for (name,) in self._execute(_NAMES) if is_id(name)]

    def forget(self, structure: str) -> bool:
        """Forget a structure's analysis, unless it still has parcels to send. Returns whether it is gone."""
        if any(self.waiting(structure, priority, 1) for priority in Priority):
            return False
        self._execute("DELETE FROM structures WHERE name = ?", (structure,))
        for table in ("checkpoints", "journal"):
            self._execute(f"DELETE FROM {table} WHERE structure = ?", (structure,))
        return True

    def note_damage(self, what: str, body: bytes = b"") -> None:
        log.error("%s", what)
        self._execute("INSERT INTO damage VALUES (NULL, ?, ?, ?)", (time.time_ns(), what, body))
        self._execute("DELETE FROM damage WHERE id <= last_insert_rowid() - ?", (_DAMAGE_KEPT,))

    def recent_damage(self) -> str | None:
        query = "SELECT what FROM damage WHERE at_ns > ? ORDER BY id DESC LIMIT 1"
        return next((what for (what,) in self._execute(query, (time.time_ns() - _DAMAGE_SHOWN_NS,))), None)

    def checkpoint(self, structure: str) -> bytes | None:
        row = self._execute("SELECT CAST(body AS BLOB) FROM checkpoints WHERE structure = ?", (structure,)).fetchone()
        return row[0] if row else None

    def save_checkpoint(self, structure: str, body: bytes) -> None:
        self._execute("REPLACE INTO checkpoints VALUES (?, ?)", (structure, body))
        self._execute("DELETE FROM journal WHERE structure = ?", (structure,))

    def journal(self, structure: str) -> Iterator[Entry]:
        """The entries in order. One that is damaged loses its frames."""
        query = (
            "SELECT id, CAST(frames AS BLOB), checksum, reported, packed FROM journal WHERE structure = ? ORDER BY id"
        )
        damaged = {}
        for row, body, checksum, *flags in self._execute(query, (structure,)):
            frames: list[bytes] = []
            with suppress(ValueError):
                frames = _decode_frames(body) if checksum in (None, zlib.crc32(body)) else []
            if not frames and body != _NO_FRAMES:
                damaged[row] = body
            yield Entry(frames, *flags)
        for row, body in damaged.items():
            self._execute("UPDATE journal SET frames = ?, checksum = NULL WHERE id = ?", (_NO_FRAMES, row))
            self.note_damage(f"{structure}: row {row} of the outbox's journal was damaged, and is set aside", body)

    def add_to_journal(self, structure: str, entry: Entry) -> None:
        frames = msgspec.msgpack.encode(entry.frames)
        row = structure, entry.reported, entry.packed, frames, zlib.crc32(frames)
        self._execute("INSERT INTO journal VALUES (NULL, ?, ?, ?, ?, ?)", row)

    def put(self, structure: str, parcels: Iterable[ParcelContent]) -> None:
        self._execute("INSERT OR IGNORE INTO structures VALUES (?, NULL)", (structure,))
        for priority, body, start_ns, end_ns in parcels:
            # Numbers keep up with the clock, so that an outbox restored from a disk image repeats none.
            ((number,),) = self._execute(
                "UPDATE outbox SET last_number = max(last_number + 1, ?) RETURNING last_number",
                (time.time_ns() // 1000,),
            )
            after = None
            if priority <= Priority.REPORT:
                ((after,),) = self._execute("SELECT last_report FROM structures WHERE name = ?", (structure,))
                self._execute("UPDATE structures SET last_report = ? WHERE name = ?", (number, structure))
            row = number, structure, priority, after, start_ns, end_ns, body
            self._execute("INSERT INTO parcels VALUES (?, ?, ?, ?, ?, ?, ?)", row)
            self._bytes[priority] += len(body)
        self.changed.add(structure)

    def release(self, structure: str, periods_ns: Iterable[tuple[int, int]]) -> None:
        """Queue the kept samples of these periods for sending."""
        for since_ns, until_ns in periods_ns:
            released = self._execute(
                "UPDATE parcels SET priority = ? WHERE structure = ? AND priority = ? AND start_ns < ? AND end_ns > ? "
                "RETURNING length(body)",
                (Priority.SAMPLES, structure, Priority.KEPT, until_ns, since_ns),
            )
            size = sum(size for (size,) in released)
            self._bytes[Priority.KEPT] -= size
            self._bytes[Priority.SAMPLES] += size
        self.changed.add(structure)

    def holds_from_ns(self, structure: str) -> int | None:
        """The start of the oldest kept samples, which the cloud can still ask for."""
        row = self._execute(
            "SELECT start_ns FROM parcels WHERE structure = ? AND priority = ? ORDER BY number LIMIT 1",
            (structure, Priority.KEPT),
        ).fetchone()
        return row[0] if row else None

    def waiting(self, structure: str, priority: Priority, most: int) -> list[int]:
        """The numbers of the structure's parcels of this priority, oldest first."""
        rows = self._execute(
            "SELECT number FROM parcels WHERE structure = ? AND priority = ? ORDER BY number LIMIT ?",
            (structure, priority, most),
        )
        return [number for (number,) in rows]

    def parcel(self, structure: str, number: int) -> Parcel:
        ((after, body),) = self._execute(
            "SELECT max(CAST(after AS INTEGER), 0), CAST(body AS BLOB) FROM parcels WHERE number = ?", (number,)
        )
        oldest_reports = [
            first for priority in (Priority.URGENT, Priority.REPORT) for first in self.waiting(structure, priority, 1)
        ]
        return Parcel(
            1, self.id, number, after if after and min(oldest_reports, default=number) < number else None, body
        )

    def free(self, structure: str, numbers: Iterable[int]) -> None:
        for number in numbers:
            for priority, size in self._execute(
                "DELETE FROM parcels WHERE number = ? AND structure = ? RETURNING priority, length(body)",
                (number, structure),
            ):
                self._bytes[priority] -= size
        self.changed.add(structure)

    def drop_oldest(self, priority: Priority) -> tuple[str, bytes] | None:
        """Delete the oldest parcel of this priority, and return its structure and body."""
        row = self._execute(
            "SELECT number, structure, CAST(body AS BLOB) FROM parcels WHERE priority = ? ORDER BY number LIMIT 1",
            (priority,),
        ).fetchone()
        if row:
            self.free(row[1], [row[0]])
        return row[1:] if row else None
