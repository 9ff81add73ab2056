"""Carrying on when a page of an SQLite file is damaged: the rows that can still be read move to a new file."""

import logging
import math
import sqlite3
import time
from collections.abc import Callable, Iterator
from contextlib import closing, suppress
from pathlib import Path
from typing import Any

from spanward.errors import InputError
from spanward.times import to_datetime

log = logging.getLogger(__name__)

_AGAIN_S = 10.0  # Damage that is back so soon is the disk's.
_LAST_ROWID = 2**63 - 1
Row = tuple[Any, ...]


def is_corruption(error: BaseException | None) -> bool:
    code = getattr(error, "sqlite_errorcode", 0) & 0xFF
    return error is not None and (
        code in (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB) or is_corruption(error.__cause__)
    )


def despite_damage(path: Path, run: Callable[[str | None], None], mend: Callable[[Path], str]) -> None:
    """Call `run`, which closes the file when it ends. If that is damaged, `mend` it and tell `run` what was done."""
    done, mended_s = None, -math.inf
    while True:
        try:
            return run(done)
        except (sqlite3.DatabaseError, InputError) as error:
            if not is_corruption(error):
                raise
            if time.monotonic() - mended_s < _AGAIN_S:
                raise InputError(f"{path} is damaged again, just after its repair. Replace the disk.") from error
            log.error("%s is damaged (%s); saving what can be read", path, error)
            done, mended_s = mend(path), time.monotonic()
            log.error("%s", done)


def salvage(path: Path) -> str:
    """Replace the file with its readable rows, and say what was lost. Nobody else may have it open.

    Raises `sqlite3.DatabaseError`, and changes nothing, if even its list of tables cannot be read.
    """
    fresh = path.with_name(f".{path.name}.partial")
    fresh.unlink(missing_ok=True)
    fresh.touch(path.stat().st_mode)
    with closing(sqlite3.connect(path)) as old, closing(sqlite3.connect(fresh)) as new, new:
        old.text_factory = lambda text: text.decode(errors="replace")
        schema = old.execute("SELECT type, name, sql FROM sqlite_schema WHERE sql NOT NULL").fetchall()
        new.execute(f"PRAGMA user_version = {old.execute('PRAGMA user_version').fetchone()[0]}")
        for _, name, sql in sorted(schema, key=lambda entry: entry[0] != "table"):
            if not name.startswith("sqlite_"):
                new.execute(sql)
        tables = sorted((name for kind, name, _ in schema if kind == "table"), key=lambda n: n != "sqlite_sequence")
        holed = [table for table in tables if not _copy(old, new, table)]
        old.execute("PRAGMA wal_checkpoint(TRUNCATE)")
    kept = _name_aside(path)
    kept.hardlink_to(path)
    fresh.replace(path)
    lost = f"Some rows of {', '.join(holed)} are lost" if holed else "No row was lost"
    return f"{path.name} was damaged, and has been rebuilt. {lost}. The old file is {kept.name}."


def set_aside(path: Path) -> str:
    """Move a file that is beyond repair out of the way, and say so."""
    kept = _name_aside(path)
    for suffix in ("-wal", "-shm", ""):
        with suppress(FileNotFoundError):
            Path(f"{path}{suffix}").rename(f"{kept}{suffix}")
    return f"{path.name} was damaged beyond repair, and all that it held is lost. The old file is {kept.name}."


def key_of(connection: sqlite3.Connection, table: str) -> list[str]:
    """The columns that identify a row."""
    ((without_rowid,),) = connection.execute("SELECT wr FROM pragma_table_list(?) WHERE schema = 'main'", (table,))
    query = "SELECT name FROM pragma_table_info(?) WHERE pk ORDER BY pk"
    return [name for (name,) in connection.execute(query, (table,))] if without_rowid else ["rowid"]


def _name_aside(path: Path) -> Path:
    return path.with_name(f"{path.name}.damaged-{to_datetime(time.time_ns()):%Y%m%dT%H%M%S.%f}")


def _copy(old: sqlite3.Connection, new: sqlite3.Connection, table: str) -> bool:
    """Copy the table's readable rows. Returns whether that was all of them."""
    marks, key = ", ".join("?" * len(new.execute(f"SELECT * FROM {table}").description)), key_of(new, table)
    insert, failures = f"INSERT OR IGNORE INTO {table} VALUES ({marks})", list[sqlite3.Error]()
    if key == ["rowid"]:
        rows = _rows_round_damage(old, table, failures)
    else:  # Without a row id to guess, it is read from both ends.
        orders = (", ".join(f"{column} {way}" for column in key) for way in ("ASC", "DESC"))
        rows = (row for by in orders for row in _until_damage(old, f"SELECT * FROM {table} ORDER BY {by}", failures))
    for row in rows:
        try:
            new.execute(insert, row)
        except sqlite3.IntegrityError as error:
            failures.append(error)
    return not failures


def _until_damage(connection: sqlite3.Connection, query: str, failures: list[sqlite3.Error]) -> Iterator[Row]:
    try:
        yield from connection.execute(query)
    except sqlite3.DatabaseError as error:
        if not is_corruption(error):
            raise
        failures.append(error)


def _rows_round_damage(connection: sqlite3.Connection, table: str, failures: list[sqlite3.Error]) -> Iterator[Row]:
    def is_readable(rowid: int) -> bool:
        errors: list[sqlite3.Error] = []
        list(_until_damage(connection, f"SELECT * FROM {table} WHERE rowid >= {rowid} ORDER BY rowid LIMIT 1", errors))
        return not errors

    start = -_LAST_ROWID
    while True:
        failed = len(failures)
        # Python reads a row ahead, so the last good one before the damage shows only when it is asked for alone.
        for most in (-1, 1):
            query = f"SELECT rowid, * FROM {table} WHERE rowid >= {start} ORDER BY rowid LIMIT {most}"
            for rowid, *row in _until_damage(connection, query, failures):
                start = rowid + 1
                yield tuple(row)
            if len(failures) == failed:
                return
        bad = max(start, 0)
        steps = (min(bad + 2**power, _LAST_ROWID) for power in range(64))
        if (good := next(filter(is_readable, steps), None)) is None:
            return
        while good - bad > 1:
            bad, good = (bad, middle) if is_readable(middle := (bad + good) // 2) else (middle, good)
        start = good
