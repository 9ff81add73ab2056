"""Moving frames from SQLite to Parquet, and reading them back in the order in which they were stored.

New frames wait in the table `packs`, whose ids only rise. A *roll* moves the oldest of them to the archive.
- A roll writes its files first. One transaction then lists them in `archive` and deletes their packs, so a frame is
  always either waiting or listed.
- A file is named by its first pack, so the files of a roll that died before its commit are overwritten by the next.
- Each frame keeps its pack's id, and the files of one roll share the highest as their `last_id`. So one cursor can
  follow the frames, whether they still wait or have been rolled.
- A merged file has no `last_id`, and the cursor passes it by. If the cursor had not passed all its parts, it is marked
  `unfed`, and is fed whole.
"""

from collections import defaultdict
from collections.abc import Iterator
from contextlib import closing
from itertools import groupby
from sqlite3 import Row
from typing import NamedTuple

import pyarrow as pa

from spanward.recordings.archive import from_table, to_file, to_table
from spanward.times import to_datetime
from spanward.wire.frames import Frame
from spanward_cloud.archive import locations
from spanward_cloud.archive.damage import sparing
from spanward_cloud.archive.parts import SOUND, Part
from spanward_cloud.database.coverage import Fit
from spanward_cloud.database.database import Database

SAMPLES_PER_ROLL = 2_000_000
FED_UP_TO = "influxdb frames"  # The name of the cursor that follows `frames_after`.


class StoredFrame(NamedTuple):
    id: int  # The id of its pack.
    structure: str
    fit: Fit
    frame: Frame


def waiting_samples(database: Database) -> float:
    return database.connection.execute("SELECT total(samples) FROM packs").fetchone()[0]


def roll(database: Database) -> int:
    """Archive the oldest waiting frames, in a file for each structure and day. Returns the number of frames."""
    waiting = sparing(database, lambda: _waiting_frames(database, 0, SAMPLES_PER_ROLL))
    if not waiting:
        return 0
    groups: dict[str, list[StoredFrame]] = defaultdict(list)
    for stored in waiting:
        root = "misdated" if stored.fit is Fit.MISDATED else "archive"
        groups[f"{root}/{stored.structure}/{to_datetime(stored.frame.trace.start_ns):%Y-%m-%d}"].append(stored)
    files = []
    for folder, group in groups.items():
        path, traces = f"{folder}/{group[0].id:012d}.parquet", [stored.frame.trace for stored in group]
        locations.write(database.location(None), path, to_file(_table(group)))
        extent = min(t.start_ns for t in traces), max(t.end_ns for t in traces), sum(map(len, traces))
        files.append((path, group[0].structure, waiting[-1].id, *extent))
    with database.transaction():
        database.connection.executemany(
            "INSERT INTO archive (path, structure, last_id, start_ns, end_ns, samples) VALUES (?, ?, ?, ?, ?, ?)", files
        )
        database.connection.execute("DELETE FROM packs WHERE id <= ?", (waiting[-1].id,))
    return len(waiting)


def frames_after(database: Database, after_id: int, samples: int) -> Iterator[list[StoredFrame]]:
    """The next frames, in chunks of whole packs with about `samples` each. Call it again for more."""
    return chunks(sparing(database, lambda: _frames_after(database, after_id, samples)), samples)


def _frames_after(database: Database, after_id: int, samples: int) -> list[StoredFrame]:
    # The packs are read first: a roll in between then shows in the archive, and nothing is passed over.
    waiting = _waiting_frames(database, after_id, samples)
    next_roll = f"SELECT min(last_id) FROM archive WHERE last_id > ? AND {SOUND}"
    query = f"SELECT * FROM archive WHERE {SOUND} AND last_id = ({next_roll})"
    passed_id = after_id
    while files := database.connection.execute(query, (passed_id,)).fetchall():
        if archived := [stored for file in files for stored in _frames_in(database, file) if stored.id > after_id]:
            return sorted(archived, key=lambda stored: stored.id)
        passed_id = files[0]["last_id"]  # The roll's last packs are in a file that is damaged or merged.
    return waiting


def next_unfed(database: Database) -> tuple[Row, list[StoredFrame]] | None:
    """A merged file some of whose frames InfluxDB may lack, with its frames, if there is one."""

    def read() -> tuple[Row, list[StoredFrame]] | None:
        file = database.connection.execute(f"SELECT * FROM archive WHERE unfed AND {SOUND} LIMIT 1").fetchone()
        return (file, [*_frames_in(database, file)]) if file else None

    return sparing(database, read)


def mark_fed(database: Database, file: Row) -> None:
    with database.transaction():
        database.connection.execute("UPDATE archive SET unfed = 0 WHERE path = ?", (file["path"],))


def chunks(frames: list[StoredFrame], samples: int) -> Iterator[list[StoredFrame]]:
    chunk: list[StoredFrame] = []
    for _, packed in groupby(frames, key=lambda stored: stored.id):
        chunk += packed
        if sum(len(stored.frame.trace) for stored in chunk) >= samples:
            yield chunk
            chunk = []
    if chunk:
        yield chunk


def _frames_in(database: Database, file: Row) -> Iterator[StoredFrame]:
    table = Part.of_file(database, file).table()
    columns = (table[name].to_pylist() for name in ("id", "fit", "boot", "sequence"))
    for pack_id, fit, boot, sequence, trace in zip(*columns, from_table(table), strict=True):
        yield StoredFrame(pack_id, file["structure"], Fit(fit), Frame(boot, sequence, trace))


def _waiting_frames(database: Database, after_id: int, samples: int) -> list[StoredFrame]:
    frames = []
    with closing(database.connection.execute("SELECT * FROM packs WHERE id > ? ORDER BY id", (after_id,))) as rows:
        for row in rows:
            frames += [
                StoredFrame(row["id"], row["structure"], Fit(row["fit"]), frame) for frame in Part.of_pack(row).frames()
            ]
            if (samples := samples - row["samples"]) <= 0:
                break
    return frames


def _table(group: list[StoredFrame]) -> pa.Table:
    group = sorted(group, key=lambda stored: stored.frame.trace.node)  # One node's frames compress well together.
    table = to_table([stored.frame.trace for stored in group])
    rows = ((stored.id, stored.fit, stored.frame.boot, stored.frame.sequence) for stored in group)
    for name, column in zip(("id", "fit", "boot", "sequence"), zip(*rows, strict=True), strict=True):
        table = table.append_column(name, pa.array(column, pa.int64()))
    return table
