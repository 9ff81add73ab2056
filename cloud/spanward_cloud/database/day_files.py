"""Old results, moved out of the database so that it stays small and a backup need not copy them again.

A *day file* is a compressed SQLite database with one structure's rows of one day, in the same tables, so the same
queries read it. It never changes. The database keeps each interval's row of `trend`, and for long charts the summary
of the interval with most evidence in each six hours.

The file is written first. One transaction then lists it and deletes its rows, so a row is always in one of the two.
"""

import sqlite3
import time
from collections.abc import Collection, Iterator
from contextlib import closing
from pathlib import Path

from spanward.errors import InputError
from spanward.files import replacing
from spanward.sqlite import version_of
from spanward.times import DAY_NS, HOUR_NS, Period, to_datetime
from spanward.wire.compression import compress, decompress
from spanward_cloud.database.damage import Damage
from spanward_cloud.database.schema import VERSION

_SUMMARY_NS = 6 * HOUR_NS
LARGEST_BYTES = 1 << 31
_IN_DAY = "structure = ?1 AND end_ns >= ?2 AND end_ns < ?3"
_WHOLE = f"SELECT id FROM intervals WHERE {_IN_DAY} AND length(body) > 0"
_ROWS = {
    "results": _IN_DAY,
    "intervals": f"id IN ({_WHOLE})",
    "indications": f"interval IN ({_WHOLE})",
    "trend": f"{_IN_DAY} AND interval IN ({_WHOLE})",
}


class DayFiles:
    def __init__(self, connection: sqlite3.Connection, folder: Path) -> None:
        self._connection, self._execute, self._folder = connection, connection.execute, folder
        self._latest = "", b""  # The path and the content of the file that was read last.

    def paths(self, structure: str, since_ns: int, until_ns: int) -> list[str]:
        """The files that may hold rows which end in the period, oldest first."""
        rows = self._execute(
            "SELECT path FROM day_files WHERE structure = ? AND end_ns > ? AND start_ns <= ? ORDER BY end_ns, path",
            (structure, since_ns, until_ns),
        )
        return [path for (path,) in rows]

    def read(self, paths: Collection[str]) -> Iterator[sqlite3.Connection]:
        """Open each file in turn, until the next is asked for. One that is damaged is marked, and passed over."""
        for path in paths:
            try:
                day = self._open(path)
            except (InputError, FileNotFoundError) as error:
                if self._execute("SELECT 1 FROM day_files WHERE path = ?", (path,)).fetchone():
                    Damage(self._connection).mark(path, getattr(error, "strerror", error))
                continue
            with closing(day):
                yield day

    def unfed(self) -> list[str]:
        """A file some of whose rows InfluxDB may lack, if there is one."""
        return [path for (path,) in self._execute("SELECT path FROM day_files WHERE unfed LIMIT 1")]

    def mark_fed(self, path: str) -> None:
        with self._connection:
            self._execute("UPDATE day_files SET unfed = 0 WHERE path = ?", (path,))

    def oldest_day(self, structure: str) -> int | None:
        """The start of the structure's first day that is still in the database."""
        (first_ns,) = self._execute(
            "SELECT min(first) FROM (SELECT min(end_ns) AS first FROM results WHERE structure = ?1 "
            "UNION SELECT min(end_ns) FROM intervals WHERE structure = ?1 AND length(body) > 0)",
            (structure,),
        ).fetchone()
        return None if first_ns is None else first_ns // DAY_NS * DAY_NS

    def file_away(self, structure: str, start_ns: int) -> None:
        """Move the day that starts then to a file."""
        period = structure, start_ns, start_ns + DAY_NS
        with closing(self._copied(period)) as day:
            windows, intervals = (
                [*day.execute(f"SELECT id FROM {table} ORDER BY id")] for table in ("results", "intervals")
            )
            query = f"SELECT interval FROM (SELECT interval, max(evidence) FROM trend GROUP BY end_ns / {_SUMMARY_NS})"
            summaries = {*day.execute(query)}
            last_ids = [max(ids, default=(0,))[0] for ids in (windows, intervals)]
            path = f"results/{structure}/{to_datetime(start_ns):%Y-%m-%d}-{last_ids[0]}-{last_ids[1]}.sqlite.zst"
            with replacing(self._folder / path) as file:
                file.write(compress(day.serialize()))
        with self._connection:
            self._execute(
                "INSERT INTO day_files SELECT ?, ?, ?, ?, ?, "
                "? > (SELECT total(id) FROM cursors WHERE name = 'influxdb results') OR "
                "? > (SELECT total(id) FROM cursors WHERE name = 'influxdb intervals')",
                (path, *period, time.time_ns(), *last_ids),
            )
            self._connection.executemany("DELETE FROM results WHERE id = ?", windows)
            self._connection.executemany("UPDATE intervals SET body = x'' WHERE id = ?", summaries)
            for statement in ("DELETE FROM intervals WHERE id = ?", "DELETE FROM indications WHERE interval = ?"):
                self._connection.executemany(statement, {*intervals} - summaries)

    def expire(self, structure: str, before_ns: int, spared: Collection[Period]) -> None:
        """Give up the files that ended and were written by then, unless they touch a period that is spared."""
        query = "SELECT * FROM day_files WHERE structure = ?1 AND end_ns < ?2 AND written_ns < ?2"
        with self._connection:
            for file in self._execute(query, (structure, before_ns)).fetchall():
                if not any(since_ns < file["end_ns"] and file["start_ns"] < until_ns for since_ns, until_ns in spared):
                    self._execute("DELETE FROM day_files WHERE path = ?", (file["path"],))
                    self._execute("INSERT INTO orphans VALUES (NULL, ?)", (file["path"],))

    def _open(self, path: str) -> sqlite3.Connection:
        if self._latest[0] != path:
            self._latest = path, decompress((self._folder / path).read_bytes(), LARGEST_BYTES)
        day = sqlite3.connect(":memory:", check_same_thread=False)
        day.deserialize(self._latest[1])
        version_of(day, self._folder / path, VERSION)
        day.row_factory = sqlite3.Row
        return day

    def _copied(self, period: tuple[str, int, int]) -> sqlite3.Connection:
        day = sqlite3.connect(":memory:")
        day.execute(f"PRAGMA user_version = {VERSION}")
        with self._connection, day:
            self._execute("BEGIN")
            for table, where in _ROWS.items():
                day.execute(self._execute("SELECT sql FROM sqlite_schema WHERE name = ?", (table,)).fetchone()[0])
                rows = self._execute(f"SELECT * FROM {table} WHERE {where}", period)
                day.executemany(f"INSERT INTO {table} VALUES ({', '.join('?' * len(rows.description))})", rows)
        return day
