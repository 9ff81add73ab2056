"""Batches on disk, from the moment they are made until the cloud acknowledges them."""

import logging
from collections.abc import Iterable
from pathlib import Path

from msgspec.structs import replace

from spanward.database import open_database
from spanward.times import readable
from spanward.wire.frames import decode_frame
from spanward.wire.messages import Batch, decode_batch, encode

log = logging.getLogger(__name__)

MIGRATIONS = [
    """CREATE TABLE batches (
        position INTEGER PRIMARY KEY AUTOINCREMENT,
        id INTEGER NOT NULL UNIQUE,
        structure TEXT NOT NULL,
        has_frames INTEGER NOT NULL,
        payload BLOB NOT NULL
    );
    CREATE INDEX batches_with_frames ON batches (position) WHERE has_frames"""
]


class Outbox:
    def __init__(self, path: Path, cap_bytes: int) -> None:
        self._database = open_database(path, MIGRATIONS)
        self._cap_bytes = cap_bytes
        (self.size_bytes,) = self._database.execute("SELECT coalesce(sum(length(payload)), 0) FROM batches").fetchone()

    def close(self) -> None:
        self._database.close()

    def put(self, batches: Iterable[tuple[str, Batch]]) -> None:
        rows = [(batch.id, structure, bool(batch.frames), encode(batch)) for structure, batch in batches]
        with self._database:
            self._database.executemany("INSERT INTO batches VALUES (NULL, ?, ?, ?, ?)", rows)
            self.size_bytes += sum(len(row[-1]) for row in rows)
            while self.size_bytes > self._cap_bytes and self._give_up_oldest_frames():
                pass

    def after(self, position: int, most: int) -> list[tuple[int, int, str, bytes]]:
        """Position, id, structure and payload of the next batches."""
        return self._database.execute(
            "SELECT position, id, structure, payload FROM batches WHERE position > ? ORDER BY position LIMIT ?",
            (position, most),
        ).fetchall()

    def free(self, ids: Iterable[int]) -> None:
        with self._database:
            for batch in ids:
                freed = self._database.execute("DELETE FROM batches WHERE id = ? RETURNING length(payload)", (batch,))
                self.size_bytes -= sum(size for (size,) in freed)

    def _give_up_oldest_frames(self) -> bool:
        """Events are small and cannot be made again without the samples, so they stay."""
        oldest = self._database.execute(
            "SELECT position, structure, payload FROM batches WHERE has_frames ORDER BY position LIMIT 1"
        ).fetchone()
        if oldest is None:
            return False
        position, structure, payload = oldest
        batch = decode_batch(payload)
        kept = encode(replace(batch, frames=[])) if batch.events else b""
        if kept:
            self._database.execute(
                "UPDATE batches SET has_frames = 0, payload = ? WHERE position = ?", (kept, position)
            )
        else:
            self._database.execute("DELETE FROM batches WHERE position = ?", (position,))
        self.size_bytes -= len(payload) - len(kept)
        first, last = decode_frame(batch.frames[0]).trace, decode_frame(batch.frames[-1]).trace
        log.error(
            "The outbox is full: gave up %d frames of %s, %s to %s",
            len(batch.frames),
            structure,
            readable(first.start_ns),
            readable(last.end_ns),
        )
        return True
