"""One node's frames while they wait for their interval to end. Uncompressed, a hundred nodes would take 100 MB."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from itertools import pairwise

import numpy as np
from msgspec.structs import replace

from spanward.edge.state import BufferState, StoredTrace
from spanward.recordings import Trace
from spanward.wire.compression import compress_noise, decompress
from spanward.wire.packs import from_byte_planes, to_byte_planes

_ON_TIME_NS = 10_000_000
_COMPRESSED_AT_ONCE = 20


@dataclass(slots=True)
class CompressedTrace:
    """Neighbouring frames, joined into one trace."""

    header: Trace  # It has no samples, and its slow readings are the means of the whole.
    samples: int
    body: bytes

    def trace(self) -> Trace:
        axes = len(self.header.axes)
        content = decompress(self.body, 4 * self.samples * axes)
        return replace(self.header, counts=from_byte_planes(content, 0, self.samples, axes))


@dataclass(eq=False, slots=True)
class NodeBuffer:
    """It is never empty. The collector counts the frames of all nodes, which tells who sent at the same time."""

    first_arrival: int
    last_arrival: int = 0
    turn_until_ns: int = 0  # The end of what the node has uploaded in a long turn of its own.
    seconds: float = 0.0
    recent: list[Trace] = field(default_factory=list)
    _older: list[CompressedTrace] = field(default_factory=list)

    def state(self) -> BufferState:
        older = [(StoredTrace.of(piece.header), piece.samples, piece.body) for piece in self._older]
        arrivals = self.first_arrival, self.last_arrival, self.turn_until_ns
        return BufferState(older, [*map(StoredTrace.of, self.recent)], self.seconds, *arrivals)

    @classmethod
    def restored(cls, state: BufferState) -> NodeBuffer:
        older = [CompressedTrace(header.trace(), samples, body) for header, samples, body in state.compressed]
        arrivals = state.first_arrival, state.last_arrival, state.turn_until_ns
        return cls(*arrivals, state.seconds, [stored.trace() for stored in state.recent], older)

    @property
    def start_ns(self) -> int:
        return (self._older[0].header if self._older else self.recent[0]).start_ns

    @property
    def end_ns(self) -> int:
        return self.recent[-1].end_ns

    def append(self, trace: Trace, arrival: int) -> None:
        self.recent.append(_rounded(trace))
        self.seconds += len(trace.counts) / trace.rate_hz
        self.last_arrival = arrival
        if len(self.recent) > _COMPRESSED_AT_ONCE + 2:
            # A long piece has more slack in time, so each break is marked first.
            marked = (t if t.continues(before) else replace(t, after_gap=True) for before, t in pairwise(self.recent))
            recent = [self.recent[0], *marked]
            self._older += _compressed(recent[:-1])
            self.recent = recent[-2:]

    def traces(self) -> list[Trace]:
        """All that it holds, which is no longer compressed afterwards."""
        self.recent[:0] = (piece.trace() for piece in self._older)
        self._older = []
        return self.recent

    def keep(self, traces: list[Trace]) -> None:
        self.recent, self._older = traces, []
        self.seconds = sum(len(trace) / trace.rate_hz for trace in traces)


def _rounded(trace: Trace) -> Trace:
    """The trace with its slow readings in whole hundredths, so that their mean does not depend on how it was cut."""
    slow = {quantity: round(value * 100) / 100 for quantity, value in trace.slow.items()}
    return trace if slow == trace.slow else replace(trace, slow=slow)


def _compressed(traces: Sequence[Trace]) -> Iterator[CompressedTrace]:
    """Compress all traces but the last. Neighbours are joined while their stamps agree with their sample count."""
    first = samples = 0
    for number, trace in enumerate(traces[:-1]):
        samples += len(trace.counts)
        if number + 2 == len(traces) or not _joins(traces[first], samples, traces[number + 1]):
            joined = traces[first : number + 1]
            counts = np.concatenate([piece.counts for piece in joined])
            slow = {quantity: mean / 100 for quantity, mean in mean_hundredths(joined).items()}
            header = replace(joined[0], counts=counts[:0].copy(), slow=slow)
            yield CompressedTrace(header, samples, compress_noise(to_byte_planes(counts)))
            first, samples = number + 1, 0


def mean_hundredths(traces: Sequence[Trace]) -> dict[str, float]:
    """Each slow channel's mean, in hundredths of its unit. It sums whole numbers, so a mean of means is exact."""
    means = {}
    for quantity in {quantity for trace in traces for quantity in trace.slow}:
        readings = [(trace.slow[quantity], len(trace.counts)) for trace in traces if quantity in trace.slow]
        total = sum([round(value * 100 * samples) for value, samples in readings])
        means[quantity] = total / sum([samples for _, samples in readings])
    return means


def _joins(head: Trace, samples: int, following: Trace) -> bool:
    return (
        not following.after_gap
        and (head.axes, head.rate_hz, head.scale_g) == (following.axes, following.rate_hz, following.scale_g)
        and (head.range_g, head.slow.keys()) == (following.range_g, following.slow.keys())
        and abs(following.start_ns - head.time_ns(samples)) < _ON_TIME_NS
    )
