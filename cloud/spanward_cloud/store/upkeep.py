"""What becomes of archive files: they move to a bucket, small ones are merged, and old ones may expire.

A file is listed as litter before it is written, and again as it is unlisted. So a crash leaves nothing behind for long,
and never loses a listed file.
"""

import logging
from collections.abc import Iterable
from itertools import groupby
from pathlib import PurePosixPath
from sqlite3 import Row

import pyarrow as pa

from spanward.times import DAY_NS, SECOND_NS
from spanward_cloud.store import archive, places
from spanward_cloud.store.record import Record

log = logging.getLogger(__name__)

_SETTLED_S = 6 * 3600  # since a day's last file was written
_SMALL_SAMPLES = archive.SAMPLES_PER_ROLL // 2
_MOST_PARTS = 500


def upload(record: Record, bucket: str) -> bool:
    """Move one file. Returns whether there was one."""
    file = record.database.execute("SELECT path FROM archive WHERE bucket IS NULL LIMIT 1").fetchone()
    if file:
        # Under the record's id, so that neither another cloud nor a restored copy can overwrite it.
        identity = record.database.execute("SELECT id FROM identity").fetchone()[0]
        root, _, query = bucket.partition("?")
        place, content = f"{root}/{identity % 2**64:016x}?{query}", places.read(record.place(None), file["path"])
        places.write(place, file["path"], content)
        if places.read(place, file["path"]) != content:
            raise OSError(f"{root} gave back other bytes than it was given")
        with record.transaction():
            record.database.execute("UPDATE archive SET bucket = ? WHERE path = ?", (place, file["path"]))
            _litter(record, [(None, file["path"])])
        sweep(record)
    return bool(file)


def merge(record: Record, now_ns: int) -> bool:
    """Make one file of some small ones of one structure and day. Returns whether there were any."""
    small = record.database.execute(
        "SELECT *, rtrim(path, '0123456789.parquet') AS day FROM archive "
        "WHERE samples < ? AND last_id IS NOT NULL AND structure NOT IN (SELECT structure FROM runs WHERE under_way) "
        "ORDER BY path",
        (_SMALL_SAMPLES,),
    ).fetchall()
    for _, own in groupby(small, key=lambda file: file["day"]):
        files, samples = list(own), 0
        if len(files) > 1 and max(file["written_s"] for file in files) < now_ns // SECOND_NS - _SETTLED_S:
            parts = [f for f in files[:_MOST_PARTS] if (samples := samples + f["samples"]) <= archive.SAMPLES_PER_ROLL]
            _merge(record, parts)
            return True
    return False


def _merge(record: Record, parts: list[Row]) -> None:
    first = PurePosixPath(parts[0]["path"])
    path = str(first.with_stem(f"{first.stem}-merged"))
    table = pa.concat_tables([archive.table_in(record, part) for part in parts]).sort_by("node")
    with record.transaction():
        _litter(record, [(None, path)])
    places.write(record.place(None), path, archive.encoded(table))
    extent = min(p["start_ns"] for p in parts), max(p["end_ns"] for p in parts), sum(p["samples"] for p in parts)
    with record.transaction():
        unfed = record.cursor(archive.FED_UP_TO) < max(part["last_id"] for part in parts)
        record.database.execute("DELETE FROM litter WHERE path = ?", (path,))
        record.database.execute(
            "INSERT INTO archive (path, structure, unfed, start_ns, end_ns, samples) VALUES (?, ?, ?, ?, ?, ?)",
            (path, parts[0]["structure"], unfed, *extent),
        )
        _unlist(record, parts)
    sweep(record)


def expire(record: Record, keep_days: float, now_ns: int) -> bool:
    """Delete some raw data that is older than that, and has been here that long. What was asked for stays."""
    oldest_ns = now_ns - round(keep_days * DAY_NS)
    with record.transaction():
        old = record.database.execute(
            "SELECT * FROM archive AS a WHERE end_ns < ?1 AND written_s < ?1 / 1e9 AND NOT EXISTS (SELECT 1 "
            "FROM wanted WHERE structure = a.structure AND since_ns < a.end_ns AND until_ns > a.start_ns) LIMIT 200",
            (oldest_ns,),
        ).fetchall()
        _unlist(record, old)
    if old:
        log.info("Deleting %d archive files older than %g days", len(old), keep_days)
    sweep(record)
    return bool(old)


def sweep(record: Record) -> None:
    for number, bucket, path in record.database.execute("SELECT rowid, * FROM litter").fetchall():
        places.delete(record.place(bucket), path)
        with record.transaction():
            record.database.execute("DELETE FROM litter WHERE rowid = ?", (number,))


def _unlist(record: Record, files: list[Row]) -> None:
    record.database.executemany("DELETE FROM archive WHERE path = ?", [(file["path"],) for file in files])
    _litter(record, ((file["bucket"], file["path"]) for file in files))


def _litter(record: Record, files: Iterable[tuple[str | None, str]]) -> None:
    record.database.executemany("INSERT INTO litter VALUES (?, ?)", files)
