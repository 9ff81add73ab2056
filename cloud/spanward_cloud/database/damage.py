"""What could not be read, and was set aside: messages and rows with their content, and files by name."""

import logging
import sqlite3
import time
from collections.abc import Callable, Iterator
from contextlib import nullcontext, suppress

from spanward.times import DAY_NS
from spanward.words import counted

log = logging.getLogger(__name__)

_MOST_KEPT = 1000
SHOWN_NS = 7 * DAY_NS


def readable_rows[T](table: str, rows: sqlite3.Cursor, decode: Callable[[sqlite3.Row], T]) -> Iterator[T]:
    """The table's rows, decoded. One that is damaged is passed over and noted. Its first column must name it."""
    for row in rows:
        try:
            decoded = decode(row)
        except (ValueError, TypeError) as error:
            Damage(rows.connection).note_row(table, row[0], error)
        else:
            yield decoded


class Damage:
    """Writes join the caller's transaction, or commit at once if there is none."""

    def __init__(self, connection: sqlite3.Connection) -> None:
        self._connection = connection
        self._execute = connection.execute

    def keep(self, what: str, why: object, body: bytes = b"") -> None:
        self._write("INSERT INTO unreadable VALUES (?, ?, ?, ?)", what, body, time.time_ns(), f"{why!s:.300}")
        self._write("DELETE FROM unreadable WHERE rowid <= last_insert_rowid() - ?", _MOST_KEPT)

    def note_row(self, table: str, key: object, why: object) -> None:
        """Note a damaged row once, if the database can be written just now."""
        what = f"row {key} of {table}"
        with suppress(sqlite3.OperationalError):
            if not self._execute("SELECT 1 FROM unreadable WHERE topic = ?", (what,)).fetchone():
                log.error("%s is damaged: %s", what, why)
                self.keep(what, why)

    def kept(self, since_ns: int) -> list[tuple[str, str]]:
        """What has been set aside since then and why, oldest first."""
        query = "SELECT topic, why FROM unreadable WHERE at_ns > ? ORDER BY rowid"
        return [(what, why) for what, why in self._execute(query, (since_ns,))]

    def mark(self, path: str, why: object) -> None:
        log.error("%s is damaged, and is set aside: %s", path, why)
        self._write("INSERT OR IGNORE INTO damaged_files VALUES (?, ?, ?)", path, f"{why!s:.300}", time.time_ns())

    def unmark(self, path: str) -> None:
        self._write("DELETE FROM damaged_files WHERE path = ?", path)

    def files(self, since_ns: int = 0) -> dict[str, str]:
        query = "SELECT path, why FROM damaged_files WHERE at_ns > ? ORDER BY at_ns"
        return dict(map(tuple, self._execute(query, (since_ns,))))

    def problem(self, now_ns: int) -> str | None:
        """The last week's damage, in a sentence."""
        if not (items := [*self.kept(now_ns - SHOWN_NS), *self.files(now_ns - SHOWN_NS).items()]):
            return None
        what, why = items[-1]
        return f"{counted(len(items), 'item')} could not be read, such as {what}: {why}. `spanward verify` lists them."

    def _write(self, statement: str, *values: object) -> None:
        with nullcontext() if self._connection.in_transaction else self._connection:
            self._execute(statement, values)
