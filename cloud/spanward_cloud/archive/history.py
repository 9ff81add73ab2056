"""Loading a past recording into the database, beside a running cloud or without one. It changes no monitor."""

import time
import zlib
from collections.abc import Iterable, Iterator
from contextlib import suppress

from spanward.errors import InputError
from spanward.files import locked
from spanward.monitor import Weighed
from spanward.monitor.alarms import Alarm
from spanward.recordings import Trace
from spanward.times import DATED_FROM_NS, SECOND_NS
from spanward.wire.frames import Frame, Framer
from spanward.wire.messages import Gap
from spanward_cloud.archive import parquet_files
from spanward_cloud.database.cases import SYSTEM
from spanward_cloud.database.database import Database
from spanward_cloud.database.repeats import is_repeat

_FRAME_SAMPLES = 6000
_ENDS_WITHIN_NS = 600 * SECOND_NS  # The nodes of a recording end within this time of each other.
_SAMPLES_PER_COMMIT = 100_000


class HistoryLoader:
    """What the database already has for a time is kept, so loading twice changes nothing."""

    def __init__(self, database: Database, structure: str) -> None:
        self.end_ns = 0
        self._database, self._structure = database, structure

    def storing(self, traces: Iterable[Trace]) -> Iterator[Trace]:
        """Yield the traces unchanged, and store their samples on the way."""
        framer, unstored, samples = None, list[Frame](), 0
        for trace in traces:
            if trace.start_ns < DATED_FROM_NS:
                raise InputError("a recording without dates has no place in a history. Give its files a time column.")
            framer = framer or Framer(zlib.crc32(b"%d" % trace.start_ns))
            unstored += framer.frames(trace.cut(_FRAME_SAMPLES))
            self.end_ns, samples = max(self.end_ns, trace.end_ns), samples + len(trace)
            if samples >= _SAMPLES_PER_COMMIT:
                self._store(unstored)
                unstored, samples = [], 0
            yield trace
        self._store(unstored)

    def _store(self, frames: list[Frame]) -> None:
        with self._database.transaction():
            frames.sort(key=lambda frame: frame.trace.node)
            self._database.add_frames(self._structure, frames, None, time.time_ns(), keep_misdated=False)
        self._roll(parquet_files.SAMPLES_PER_ROLL)

    def _roll(self, least_samples: int) -> None:
        with suppress(InputError):  # A running cloud holds the lock, and rolls the frames itself.
            while parquet_files.waiting_samples(self._database) >= least_samples:
                with locked(self._database.folder):
                    parquet_files.roll(self._database)

    def store_event(self, weighed: Weighed) -> None:
        """Store a replayed event. It gets no number, so that the present's evidence is never rebuilt from it."""
        with self._database.transaction():
            if not isinstance(event := weighed.event, Gap) and not is_repeat(self._database, self._structure, event):
                self._database.add_event(self._structure, weighed._replace(late=False, number=None))

    def finish(self, alarms: Iterable[Alarm]) -> None:
        """Store the recording's alarms as cleared and closed, and archive the frames that still wait."""
        with self._database.transaction():
            if self._structure not in self._database.inventory.entries(self._structure):
                self._database.inventory.add(self._structure, time.time_ns(), SYSTEM)
            self._database.note_unsent(self._structure, self.end_ns - _ENDS_WITHIN_NS, self.end_ns)
            for alarm in alarms:
                self._database.cases.file_away(alarm, self.end_ns, time.time_ns())
        self._roll(1)
