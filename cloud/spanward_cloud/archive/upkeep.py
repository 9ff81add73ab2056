"""What becomes of archive files: they move to a bucket, small ones are merged, and old ones may expire.

The table `archive` lists the files that count, and `orphans` those to be deleted. A listed file never changes.
- Only `sweep` deletes a file, and only an orphan. A file becomes one in the transaction that unlists it.
- An upload is read back and compared before the listing points to it, and the local copy becomes an orphan.
- A merged file is an orphan from before it is written until the transaction that lists it instead of its parts.
- A day's files are merged only once it has settled, and not while their structure is being trained.

So a crash never loses a listed file, and leaves nothing behind for long.
"""

import logging
from collections.abc import Iterable
from itertools import groupby
from pathlib import PurePosixPath
from sqlite3 import Row

import pyarrow as pa

from spanward.recordings.archive import to_file
from spanward.times import DAY_NS, SECOND_NS
from spanward_cloud.archive import locations, parquet_files
from spanward_cloud.archive.damage import sparing
from spanward_cloud.archive.parts import SOUND, Part
from spanward_cloud.database.database import Database

log = logging.getLogger(__name__)

_SETTLED_S = 6 * 3600  # A day has settled this long after its last file was written.
_SMALL_SAMPLES = parquet_files.SAMPLES_PER_ROLL // 2
_MOST_PARTS = 500


def upload(database: Database, bucket: str) -> bool:
    """Move one local file to the bucket. Returns whether there was one."""
    return sparing(database, lambda: _upload(database, bucket))


def _upload(database: Database, bucket: str) -> bool:
    file = database.connection.execute(f"SELECT * FROM archive WHERE bucket IS NULL AND {SOUND} LIMIT 1").fetchone()
    if file:
        # It goes under the database's id, so that neither another cloud nor a restored copy can overwrite it.
        identity = database.connection.execute("SELECT id FROM identity").fetchone()[0]
        root, _, query = bucket.partition("?")
        location, content = f"{root}/{identity % 2**64:016x}?{query}", Part.of_file(database, file).checked()
        locations.write(location, file["path"], content)
        if locations.read(location, file["path"]) != content:
            raise OSError(f"{root} gave back other bytes than it was given")
        with database.transaction():
            database.connection.execute("UPDATE archive SET bucket = ? WHERE path = ?", (location, file["path"]))
            _add_orphans(database, [(None, file["path"])])
        sweep(database)
    return bool(file)


def merge(database: Database, now_ns: int) -> bool:
    """Make one file of some small ones of one structure and day. Returns whether there were any."""
    return sparing(database, lambda: _merge_a_day(database, now_ns))


def _merge_a_day(database: Database, now_ns: int) -> bool:
    small = database.connection.execute(
        "SELECT *, rtrim(path, '0123456789.parquet') AS day FROM archive "
        "WHERE samples < ? AND last_id IS NOT NULL AND structure NOT IN (SELECT structure FROM runs WHERE under_way) "
        f"AND {SOUND} ORDER BY path",
        (_SMALL_SAMPLES,),
    ).fetchall()
    for _, same_day in groupby(small, key=lambda file: file["day"]):
        files, samples = list(same_day), 0
        if len(files) > 1 and max(file["written_s"] for file in files) < now_ns // SECOND_NS - _SETTLED_S:
            parts = [
                f for f in files[:_MOST_PARTS] if (samples := samples + f["samples"]) <= parquet_files.SAMPLES_PER_ROLL
            ]
            _merge(database, parts)
            return True
    return False


def _merge(database: Database, parts: list[Row]) -> None:
    first = PurePosixPath(parts[0]["path"])
    path = str(first.with_stem(f"{first.stem}-merged"))
    table = pa.concat_tables([Part.of_file(database, part).table() for part in parts]).sort_by("node")
    with database.transaction():
        _add_orphans(database, [(None, path)])
    locations.write(database.location(None), path, to_file(table))
    extent = min(p["start_ns"] for p in parts), max(p["end_ns"] for p in parts), sum(p["samples"] for p in parts)
    with database.transaction():
        unfed = database.cursor(parquet_files.FED_UP_TO) < max(part["last_id"] for part in parts)
        database.connection.execute("DELETE FROM orphans WHERE path = ?", (path,))
        database.connection.execute(
            "INSERT INTO archive (path, structure, unfed, start_ns, end_ns, samples) VALUES (?, ?, ?, ?, ?, ?)",
            (path, parts[0]["structure"], unfed, *extent),
        )
        _unlist(database, parts)
    sweep(database)


def expire(database: Database, keep_days: float, now_ns: int) -> bool:
    """Delete some raw data that is older than `keep_days`, and was also stored that long ago.

    A file that touches a wanted period stays. Returns whether any was deleted.
    """
    oldest_ns = now_ns - round(keep_days * DAY_NS)
    with database.transaction():
        old = database.connection.execute(
            "SELECT * FROM archive AS a WHERE end_ns < ?1 AND written_s < ?1 / 1e9 AND NOT EXISTS (SELECT 1 "
            "FROM wanted WHERE structure = a.structure AND since_ns < a.end_ns AND until_ns > a.start_ns) LIMIT 200",
            (oldest_ns,),
        ).fetchall()
        _unlist(database, old)
    if old:
        log.info("Deleting %d archive files older than %g days", len(old), keep_days)
    sweep(database)
    return bool(old)


def sweep(database: Database) -> None:
    """Delete the orphan files."""
    for rowid, bucket, path in database.connection.execute("SELECT rowid, * FROM orphans").fetchall():
        locations.delete(database.location(bucket), path)
        with database.transaction():
            database.connection.execute("DELETE FROM orphans WHERE rowid = ?", (rowid,))


def _unlist(database: Database, files: list[Row]) -> None:
    database.connection.executemany("DELETE FROM archive WHERE path = ?", [(file["path"],) for file in files])
    for file in files:
        database.damage.unmark(file["path"])
    _add_orphans(database, ((file["bucket"], file["path"]) for file in files))


def _add_orphans(database: Database, files: Iterable[tuple[str | None, str]]) -> None:
    database.connection.executemany("INSERT INTO orphans VALUES (?, ?)", files)
