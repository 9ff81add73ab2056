"""Moving frames from SQLite to Parquet, and reading them back from wherever they are."""

from collections import defaultdict
from collections.abc import Iterator
from itertools import islice
from typing import NamedTuple

import pyarrow as pa
import pyarrow.parquet as pq

from spanward.files import replacing
from spanward.times import to_datetime
from spanward.traces.archive import from_table, to_table
from spanward.wire.frames import Frame, decode_frame
from spanward_cloud.store.record import Record

FRAMES_PER_ROLL = 20_000
_BYTES_PER_ROLL = 32 << 20


class Stored(NamedTuple):
    id: int
    structure: str
    frame: Frame


def waiting_frames(record: Record) -> int:
    return record.database.execute(
        "SELECT coalesce((SELECT max(id) FROM frames) - (SELECT min(id) FROM frames) + 1, 0)"
    ).fetchone()[0]


def roll(record: Record) -> int:
    """Archive the oldest waiting frames, in a file for each structure and day. Returns how many.

    Files are named by their first frame, so a roll that died before its commit is overwritten by the next.
    """
    waiting = _waiting(record, 0, FRAMES_PER_ROLL)
    if not waiting:
        return 0
    groups: dict[tuple[str, str], list[Stored]] = defaultdict(list)
    for stored in waiting:
        groups[stored.structure, f"{to_datetime(stored.frame.trace.start_ns):%Y-%m-%d}"].append(stored)
    files = []
    for (structure, day), group in groups.items():
        path = f"archive/{structure}/{day}/{group[0].id:012d}.parquet"
        group.sort(key=lambda stored: stored.frame.trace.node)  # neighbours compress alike
        table = to_table([stored.frame.trace for stored in group])
        table = table.append_column("id", pa.array([stored.id for stored in group], pa.int64()))
        for name in ("boot", "sequence"):
            table = table.append_column(name, pa.array([getattr(s.frame, name) for s in group], pa.int64()))
        counting = dict.fromkeys(("id", "sequence", "start_ns"), "DELTA_BINARY_PACKED")
        samples = {f"{axis}.list.element": "BYTE_STREAM_SPLIT" for axis in "xyz"}
        repeating = [name for name in table.column_names if name not in (*counting, "x", "y", "z")]
        with replacing(record.folder / path) as file:
            pq.write_table(
                table, file, compression="zstd", use_dictionary=repeating, column_encoding=counting | samples
            )
        files.append((path, structure, waiting[-1].id))
    with record.transaction():
        record.database.executemany("INSERT INTO archive VALUES (?, ?, ?)", files)
        record.database.execute("DELETE FROM frames WHERE id <= ?", (waiting[-1].id,))
    return len(waiting)


def frames_after(record: Record, after_id: int, most: int) -> Iterator[list[Stored]]:
    """The next frames in the order they were stored, `most` at a time. Call again for those after."""
    # Read first: a roll in between then shows in the archive, and nothing is passed over.
    waiting = _waiting(record, after_id, most)
    files = record.database.execute(
        "SELECT path, structure FROM archive WHERE last_id = (SELECT min(last_id) FROM archive WHERE last_id > ?)",
        (after_id,),
    ).fetchall()
    if files:
        archived = (stored for path, structure in files for stored in _read(record, path, structure))
        waiting = sorted((stored for stored in archived if stored.id > after_id), key=lambda stored: stored.id)
    remaining = iter(waiting)
    while chunk := list(islice(remaining, most)):
        yield chunk


def _waiting(record: Record, after_id: int, most: int) -> list[Stored]:
    found, size = [], 0
    rows = record.database.execute("SELECT * FROM frames WHERE id > ? ORDER BY id LIMIT ?", (after_id, most))
    for number, structure, payload in rows:
        found.append(Stored(number, structure, decode_frame(payload)))
        if (size := size + len(payload)) > _BYTES_PER_ROLL:
            break
    rows.close()
    return found


def _read(record: Record, path: str, structure: str) -> Iterator[Stored]:
    table = pq.ParquetFile(record.folder / path).read()
    columns = (table[name].to_pylist() for name in ("id", "boot", "sequence"))
    for number, boot, sequence, trace in zip(*columns, from_table(table), strict=True):
        yield Stored(number, structure, Frame(boot, sequence, trace))
