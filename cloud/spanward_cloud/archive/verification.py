"""Checking all that a cloud's folder or a backup holds, and repairing what can be repaired."""

import sqlite3
import time
from collections.abc import Callable, Iterator
from contextlib import closing
from dataclasses import dataclass, field
from pathlib import Path

from spanward.errors import InputError
from spanward.files import locked, replacing
from spanward.recordings.archive import is_sealed
from spanward.salvage import is_corruption, salvage
from spanward.times import FOREVER_NS, HOUR_NS
from spanward.wire.packs import unpack
from spanward_cloud.archive import damage
from spanward_cloud.archive.listing import checked, is_current, local_files, open_without_upgrade
from spanward_cloud.archive.parts import Damaged
from spanward_cloud.database.cases import decode_case
from spanward_cloud.database.damage import SHOWN_NS
from spanward_cloud.database.database import Database
from spanward_cloud.database.intervals import decode_result
from spanward_cloud.database.monitors import decode_state
from spanward_cloud.database.schema import NAME, require_database

_DECODERS: dict[str, Callable[[bytes], object]] = {
    "packs": unpack,
    "intervals": decode_result,
    "monitors": decode_state,
    "cases": decode_case,
    "changes": decode_case,
}
_FROM_ITS_HISTORY = """UPDATE cases SET body = coalesce(
    (SELECT body FROM changes WHERE alarm = cases.id ORDER BY id DESC LIMIT 1), body) WHERE rowid = ?"""
Progress = Callable[[float], None]


@dataclass
class Verified:
    files: int = 0
    unsealed: int = 0  # Files of the first release, which could only be read and not checked.
    damaged: dict[str, str] = field(default_factory=dict)  # Each file or row, with the reason.
    set_aside: list[tuple[str, str]] = field(default_factory=list)  # The last week's messages and rows, likewise.
    repaired: list[str] = field(default_factory=list)


def verify_backup(folder: Path, on_progress: Progress) -> Verified:
    """Check a folder, and change nothing in it."""
    if not (folder / NAME).exists():
        raise InputError(f"{folder} is not a finished backup: it has no {NAME}")
    verified = Verified()
    try:
        with closing(open_without_upgrade(folder)) as connection:
            if (finding := connection.execute("PRAGMA integrity_check(1)").fetchone()[0]) != "ok":
                verified.damaged[NAME] = " ".join(finding.split())
            verified.damaged |= {f"row {row} of {table}": why for table, row, why in _damaged_rows(connection)}
            _check_files(connection, folder, verified, on_progress)
    except (sqlite3.DatabaseError, InputError) as error:
        if not is_corruption(error):
            raise
        verified.damaged.setdefault(NAME, str(error.__cause__ or error))
    return verified


def verify_cloud(folder: Path, on_progress: Progress, repair: bool = False, backup: Path | None = None) -> Verified:
    """Check the cloud's folder, set its damaged files aside, and take back those that are sound again.

    With `repair`, a damaged database is rebuilt, damaged rows are set aside, and files are taken from the `backup`.
    """
    require_database(folder)
    verified, repaired = verify_backup(folder, on_progress), []
    if repair and NAME in verified.damaged:
        repaired.append(rebuild(folder / NAME))
        verified = verify_backup(folder, on_progress)
    if NAME in verified.damaged:
        return verified
    with closing(Database(folder)) as database:
        for name, done in _mend(database, verified, backup) if repair else ():
            verified.damaged.pop(name, None)
            repaired.append(f"{name} {done}.")
        for path in database.damage.files().keys() - verified.damaged:
            damage.heal(database, path)
        for path in verified.damaged:
            damage.set_aside(database, path)
        verified.damaged |= database.damage.files()  # A file that was moved aside is only missing now.
        verified.set_aside, verified.repaired = database.damage.kept(time.time_ns() - SHOWN_NS), repaired
    return verified


def rebuild(path: Path) -> str:
    """Rebuild a damaged database from its readable rows, and say what was done. No cloud may be using it."""
    with locked(path.parent):
        try:
            done = salvage(path)
        except sqlite3.DatabaseError as error:
            remedy = "Move its folder away, and run `spanward restore` with the latest backup."
            raise InputError(f"{path} is damaged beyond repair ({error}). {remedy}") from error
    with closing(Database(path.parent)) as database:
        database.damage.keep(NAME, done)
        for structure in database.structures():  # Packs may have gone, and those came after the archive's end.
            query = "SELECT coalesce(max(end_ns), 0) FROM archive WHERE structure = ? AND path LIKE 'archive/%'"
            since_ns = database.connection.execute(query, (structure,)).fetchone()[0] - HOUR_NS
            lost = [*damage.unheld(database, structure, since_ns, FOREVER_NS)]
            with database.transaction():
                damage.note_lost(database, structure, lost, NAME)
    return done


def _mend(database: Database, verified: Verified, backup: Path | None) -> Iterator[tuple[str, str]]:
    """Mend what can be, and yield the name of each with what was done."""
    execute = database.connection.execute
    for table, row, why in [*_damaged_rows(database.connection)] if verified.damaged else ():
        if table == "packs":
            damage.set_aside(database, row)
        elif table == "monitors":
            database.monitors.load(
                lambda _: None, [execute("SELECT * FROM monitors WHERE rowid = ?", (row,)).fetchone()[0]]
            )
        else:
            with database.transaction():
                (body,) = execute(f"SELECT body FROM {table} WHERE rowid = ?", (row,)).fetchone()
                database.damage.keep(f"row {row} of {table}", why, body)
                execute(_FROM_ITS_HISTORY if table == "cases" else f"DELETE FROM {table} WHERE rowid = ?", (row,))
        yield f"row {row} of {table}", "was set aside"
    for path in [*verified.damaged] if backup else ():
        try:
            content = checked(str(backup), path)
        except Damaged:
            continue
        with database.transaction(), replacing(database.folder / path) as file:
            file.write(content)
            execute("UPDATE archive SET bucket = NULL WHERE path = ?", (path,))
        yield path, "was taken from the backup"


def _damaged_rows(connection: sqlite3.Connection) -> Iterator[tuple[str, int, str]]:
    for table in _DECODERS if is_current(connection) else ["packs"]:
        for rowid, body in connection.execute(f"SELECT rowid, CAST(body AS BLOB) FROM {table} WHERE length(body) > 0"):
            try:
                _DECODERS[table](body)
            except ValueError as error:
                yield table, rowid, str(error)


def _check_files(connection: sqlite3.Connection, folder: Path, verified: Verified, on_progress: Progress) -> None:
    def listed() -> dict[str, str]:
        in_buckets = connection.execute("SELECT path, bucket FROM archive WHERE bucket NOT NULL")
        return dict.fromkeys(local_files(connection, folder), str(folder)) | dict(in_buckets)

    failed = {}
    for path, location in (locations := listed()).items():
        try:
            content = checked(location, path)
            verified.unsealed += path.endswith(".parquet") and not is_sealed(content)
        except Damaged as error:
            failed[path] = error.why
        verified.files += 1
        on_progress(verified.files / len(locations))
    now = listed()  # A running cloud may have merged or moved some meanwhile.
    verified.damaged |= {path: why for path, why in failed.items() if now.get(path) == locations[path]}
