"""One structure on the gateway: its pipeline, and the writes that let it carry on after a power cut.

`take` works in memory. `write` stores what is due, and memory lets go of it only once that has committed.

- Frames go into the journal, or into a checkpoint, before their node gets a receipt.
- Events go into a report, and samples into packs, every `batch_seconds`. A shock is reported at once, and samples are
  packed early when there are enough.
- After each analysis interval, or when the journal grows long, everything is reported and packed, and a checkpoint
  replaces the journal.
- An interval that has gained no data for `straggler_s` is analysed as it is, and a checkpoint follows.
- A restart restores the checkpoint and runs the journal's frames through the pipeline again. Each entry says whether
  all up to it had been reported and packed, so nothing is lost or put into the outbox twice.
"""

import logging
import math
from collections.abc import Callable, Collection, Iterator
from contextlib import suppress
from operator import attrgetter

from spanward.edge.pipeline import Pipeline
from spanward.edge.sequences import Place
from spanward.errors import InputError
from spanward.model.model import Model
from spanward.wire.frames import Frame, decode_frame
from spanward.wire.messages import Event, IntervalResult, Report, ShockEvent, encode, encode_report
from spanward.wire.packs import pack
from spanward_gateway import checkpoint
from spanward_gateway.outbox import Entry, Outbox, ParcelContent, Priority
from spanward_gateway.settings import GatewaySettings

log = logging.getLogger(__name__)


_PACK_SAMPLES = 25_000  # That is about 60 kB, which holds up an alarm for two seconds on a 256 kbit/s link.
_PACK_SAMPLES_PER_NODE = 1000  # Fewer samples compress less well.
_REPORT_BYTES = 100_000
_JOURNAL_FRAMES_PER_NODE = 20_000
# In `events` mode, one interval in this many is sent for retraining. Over time, these visit every hour of the day.
_SAMPLED_ONE_IN = 67


class StructureStream:
    def __init__(
        self, name: str, settings: GatewaySettings, outbox: Outbox, model: Model | None, nodes: Collection[str] = ()
    ) -> None:
        """`nodes` are those that the config lists."""
        self.name = name
        self.pipeline = Pipeline(model, settings.threshold_g, listed=nodes)
        self.failure: str | None = None  # Why the analysis failed, until an interval succeeds.
        self._active_s: float | None = None  # When it last had frames to write.
        self._nodes = nodes
        self.wanted_ns: list[tuple[int, int]] = []
        self._settings = settings
        self._outbox = outbox
        self._intervals = 0
        self._journalled = 0
        self._unjournalled: list[bytes] = []
        self._unpacked: list[Frame] = []
        self._unpacked_samples = 0
        self._unreported: list[Event] = []
        self._heard_ns: dict[str, int] = {}
        self._packed_s = self._reported_s = -math.inf
        self._waiting: tuple[int | None, float] = None, 0.0  # What the pipeline waits for, and since when.
        self._gave_up = False
        with outbox.transaction():
            self._recover()

    def _recover(self) -> None:
        if body := self._outbox.checkpoint(self.name):
            try:
                saved = checkpoint.from_bytes(body)
            except checkpoint.Unreadable as error:
                self._outbox.note_damage(f"{self.name}: {error}; the analysis starts afresh")
            else:
                self.pipeline.restore(saved.pipeline)
                self._intervals = saved.intervals
        for entry in self._outbox.journal(self.name):
            for payload in entry.frames:
                with suppress(InputError):
                    self._process(frame := decode_frame(payload), self.pipeline.place(frame))
            self._mark_written(entry)
        self._heard_ns = {}  # The nodes were heard before the restart, which says nothing of the present.

    @property
    def is_urgent(self) -> bool:
        return bool(self._unreported) and any(isinstance(event, ShockEvent) for event in self._unreported)

    @property
    def is_stranger(self) -> bool:
        """Whether it has nothing worth keeping: no model, and never a whole interval."""
        return not (self.pipeline.model or self._intervals)

    def is_idle(self, since_s: float) -> bool:
        """Whether no frame has come since then, and all earlier ones are in the outbox."""
        is_written = not (self._unjournalled or self._unpacked or self._unreported)
        return is_written and self._active_s is not None and self._active_s < since_s

    def take(self, frame: Frame, payload: bytes) -> Place:
        place = self.pipeline.place(frame)
        # From a node without receipts, an old number may be a frame that is later than we remember. The cloud can tell.
        if place in (Place.NEXT, Place.LATE) or (place is Place.REPEAT and not frame.held):
            self._process(frame, place)
            self._unjournalled.append(payload)
        return place

    def _process(self, frame: Frame, place: Place) -> None:
        trace = frame.trace
        if place is Place.LATE:
            self._analyse(self.pipeline.push_late, frame)
        elif place is not Place.REPEAT:
            self._analyse(self.pipeline.push, frame)
        if samples := len(trace.counts):
            self._unpacked.append(frame)
            self._unpacked_samples += samples
        node = self.pipeline.nodes.get(trace.node)
        self._heard_ns[trace.node] = node.sequences.end_ns if node else trace.end_ns

    def _analyse[*Given](self, step: Callable[[*Given], list[Event]], *given: *Given) -> None:
        try:
            self._unreported += step(*given)
        except InputError:
            raise
        except Exception as error:  # A bug in the analysis must cost neither the samples nor the other structures.
            self.failure = f"{self.name}: the analysis failed ({type(error).__name__}), and started afresh"
            log.exception("%s", self.failure)
            self.pipeline = Pipeline(self.pipeline.model, self._settings.threshold_g, listed=self._nodes)

    def _stop_waiting_if_due(self, now_s: float) -> None:
        waiting_for = self.pipeline.waiting_for
        if waiting_for != self._waiting[0]:
            self._waiting = waiting_for, now_s
        elif waiting_for is not None and now_s - self._waiting[1] >= self._settings.straggler_s:
            self._analyse(self.pipeline.stop_waiting)
            self._gave_up = True

    def write(self, now_s: float, everything: bool = False) -> Callable[[], None]:
        """Write what is due, within the caller's transaction. Call the result once that has committed."""
        self._stop_waiting_if_due(now_s)
        self._active_s = now_s if self._unjournalled or self._active_s is None else self._active_s
        intervals = [event for event in self._unreported if isinstance(event, IntervalResult)]
        nodes = len(self.pipeline.nodes)
        # Just after an interval the pipeline holds the least, so its checkpoint is smallest.
        checkpointing = bool(intervals) or self._gave_up or self._journalled > _JOURNAL_FRAMES_PER_NODE * nodes
        reporting = bool(self._heard_ns or self._unreported) and (
            everything or checkpointing or self.is_urgent or now_s - self._reported_s >= self._settings.batch_seconds
        )
        packing = bool(self._unpacked) and (
            everything
            or checkpointing
            or now_s - self._packed_s >= self._settings.batch_seconds
            or self._unpacked_samples >= max(_PACK_SAMPLES, _PACK_SAMPLES_PER_NODE * nodes)
        )
        entry = Entry(self._unjournalled, reporting, packing)
        if reporting:
            self._outbox.put(self.name, self._reports())
        if packing:
            self._outbox.put(self.name, self._packs())
        for number, interval in enumerate(intervals, start=self._intervals):
            if number % _SAMPLED_ONE_IN == 0:
                self._outbox.release(self.name, [(interval.start_ns, interval.end_ns)])
        if checkpointing:
            saved = checkpoint.to_bytes(self.pipeline.state(), self._intervals + len(intervals))
            self._outbox.save_checkpoint(self.name, saved)
        elif entry.frames or reporting or packing:
            self._outbox.add_to_journal(self.name, entry)

        def committed() -> None:
            self._mark_written(entry)
            self._unjournalled, self._gave_up = [], False
            self.failure = None if intervals else self.failure
            self._journalled *= not checkpointing
            self._reported_s = now_s if reporting else self._reported_s
            self._packed_s = now_s if packing else self._packed_s

        return committed

    def _mark_written(self, entry: Entry) -> None:
        """Let go of the events and frames that `entry` says are in the outbox."""
        self._journalled += len(entry.frames)
        if entry.reported:
            self._intervals += sum(isinstance(event, IntervalResult) for event in self._unreported)
            self._unreported, self._heard_ns = [], {}
        if entry.packed:
            self._unpacked, self._unpacked_samples = [], 0

    @property
    def _sends_all(self) -> bool:
        """Commissioning needs all the data, whatever the mode."""
        return self._settings.mode == "all" or self.pipeline.model is None

    def _reports(self) -> Iterator[ParcelContent]:
        events = [(event, encode(event)) for event in self._unreported]
        for batch in list(_batches(events, lambda pair: len(pair[1]), _REPORT_BYTES)) or [[]]:
            bodies = [encoded for _, encoded in batch]
            report = Report(self._settings.id, self.pipeline.model_id, self._heard_ns, bodies, not self._sends_all)
            urgent = any(isinstance(event, ShockEvent) for event, _ in batch)
            yield ParcelContent(Priority.URGENT if urgent else Priority.REPORT, encode_report(report))

    def _packs(self) -> Iterator[ParcelContent]:
        by_node = sorted(self._unpacked, key=attrgetter("trace.node"))
        for frames in _batches(by_node, lambda frame: len(frame.trace.counts) + 10, _PACK_SAMPLES * 1.5):
            start_ns, end_ns = (
                min([frame.trace.start_ns for frame in frames]),
                max([frame.trace.end_ns for frame in frames]),
            )
            wanted = self._sends_all or any(
                start_ns < until_ns and since_ns < end_ns for since_ns, until_ns in self.wanted_ns
            )
            yield ParcelContent(Priority.SAMPLES if wanted else Priority.KEPT, pack(frames), start_ns, end_ns)


def _batches[T](items: list[T], size_of: Callable[[T], int], largest: float) -> Iterator[list[T]]:
    """The items in order, in lists of at most `largest` in size. An item that is larger goes alone."""
    batch: list[T] = []
    size = 0
    for item in items:
        item_size = size_of(item)
        if batch and size + item_size > largest:
            yield batch
            batch, size = [], 0
        batch.append(item)
        size += item_size
    if batch:
        yield batch
