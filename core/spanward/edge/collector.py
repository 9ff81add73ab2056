"""Gathering a structure's nodes into analysis intervals, by the data's time and however the nodes take turns.

An interval starts with the data, so a logger's ten minutes in every hour stay in one piece. The majority of nodes sets
the time, so one wrong clock can neither stall an interval nor cut it short. A node is *awaited* if its last interval
was also that of a node that now holds data, so nodes that record at staggered times do not wait for each other.

An interval closes when:
- every node that holds data has passed its end, and no other is awaited;
- most nodes are `_GRACE_NS` past it, unless one has uploaded it in a long turn, as the others may yet do;
- its nodes have stopped, and another has begun a later record;
- one node holds too much, since memory is not endless; or
- the caller, who has a clock, stops waiting.

A node that sent much beside the others, but none of it from that interval, is a clock outlier. Its data is let go.
"""

import statistics
from collections.abc import Collection, Iterable, Iterator, Mapping
from dataclasses import dataclass, field

from spanward.edge.buffer import NodeBuffer
from spanward.edge.decimation import decimated
from spanward.edge.intervals import Interval, assembled, credible
from spanward.edge.state import CollectorState
from spanward.recordings import Trace
from spanward.times import SECOND_NS
from spanward.wire.messages import INTERVAL_NS

_SHORTEST_S = 20.0
_GRACE_S = 90  # The other nodes wait this long for one that lags.
_GRACE_NS = _GRACE_S * SECOND_NS
_TURN_FRAMES, _TURN_NS = 10, 300 * SECOND_NS  # A node that sends so much with no other between has a long turn.
_MOST_HELD, _MOST_HELD_IN_A_TURN = 2, 6  # In intervals.

Buffers = Mapping[str, NodeBuffer]


@dataclass(eq=False, slots=True)
class IntervalCollector:
    _length_ns: int = INTERVAL_NS
    expected: Collection[str] = ()  # The structure's nodes, as far as they are known. They await each other at first.
    additions: int = 0  # It rises whenever the interval under way gains data, or another takes its place.
    _buffers: dict[str, NodeBuffer] = field(default_factory=dict)
    _collected_ns: dict[str, int] = field(default_factory=dict)  # By node, the end of what has left its buffer.
    _start_ns: int | None = None
    _arrivals: int = 0
    _turn: tuple[str, int, int] = ("", 0, 0)  # The node that sent last, and the arrival and time when it began to.

    def state(self) -> CollectorState:
        buffers = {node: buffer.state() for node, buffer in self._buffers.items()}
        return CollectorState(self._start_ns, buffers, dict(self._collected_ns), self._arrivals, self._turn)

    @classmethod
    def restored(cls, state: CollectorState) -> IntervalCollector:
        return cls(
            _buffers={node: NodeBuffer.restored(buffer) for node, buffer in state.nodes.items()},
            _collected_ns=dict(state.collected_ns),
            _start_ns=state.start_ns,
            _arrivals=state.arrivals,
            _turn=state.turn,
        )

    @property
    def is_waiting(self) -> bool:
        return bool(self._buffers)

    def push(self, trace: Trace) -> list[Interval]:
        node, end_ns = trace.node, trace.end_ns
        self._arrivals += 1
        if (buffer := self._buffers.get(node)) is None:
            buffer = self._buffers[node] = NodeBuffer(self._arrivals)
            self._start_ns = None
        seconds_before = buffer.seconds
        buffer.append(trace, self._arrivals)
        if self._turn[0] != node:
            self._turn = node, self._arrivals, trace.start_ns
        elif self._arrivals - self._turn[1] >= _TURN_FRAMES and end_ns - self._turn[2] > _TURN_NS:
            buffer.turn_until_ns = end_ns
        intervals = self._close_earlier_record(node) if seconds_before <= _GRACE_S < buffer.seconds else []
        if not seconds_before:  # However long this trace is, the other nodes have not had their turn.
            self.additions += 1
            return intervals
        self.additions += self._start() < end_ns and trace.start_ns < self._start() + self._length_ns
        while node in self._buffers and self._is_due(buffer, end_ns):
            intervals += self._close(self._buffers)
        return intervals

    def stop_waiting(self) -> list[Interval]:
        """Close the interval under way without its stragglers, and those after it that are then complete."""
        intervals = self._close(self._buffers) if self._buffers else []
        while self._buffers and self._is_complete():
            intervals += self._close(self._buffers)
        return intervals

    def finish(self) -> list[Interval]:
        intervals = []
        while self._buffers:
            intervals += self._close(self._buffers)
        return intervals

    def _start(self) -> int:
        if self._start_ns is None:
            self._start_ns = self._start_of(self._buffers)
        return self._start_ns

    def _start_of(self, buffers: Buffers) -> int:
        firsts_ns = credible([buffer.start_ns for buffer in buffers.values()])
        middle_ns = statistics.median_low(firsts_ns)
        return min(first_ns for first_ns in firsts_ns if first_ns >= middle_ns - self._length_ns / 2)

    def _end(self) -> int:
        """The time that a node's data must reach. It allows for rounding."""
        return self._start() + self._length_ns - 1000

    def _ends_ns(self) -> list[int]:
        return credible([buffer.end_ns for buffer in self._buffers.values()])

    def _is_due(self, buffer: NodeBuffer, end_ns: int) -> bool:
        """Whether the interval is to close, now that this buffer has reached `end_ns`."""
        if len(buffer.recent) < 2:
            return False
        most = _MOST_HELD_IN_A_TURN if buffer.turn_until_ns > self._start() else _MOST_HELD
        if buffer.seconds * SECOND_NS > most * self._length_ns + _GRACE_NS and not self._drop_past(buffer):
            return True  # The node's stamps stand still, or the others have stopped.
        if end_ns < self._end():
            return False
        return self._is_complete() or (
            statistics.median_low(self._ends_ns()) >= self._end() + _GRACE_NS
            and all(other.turn_until_ns <= self._start() for other in self._buffers.values())
        )

    def _is_complete(self) -> bool:
        return min(self._ends_ns()) >= self._end() and not self._awaited(self._buffers)

    def _awaited(self, nodes: Collection[str]) -> set[str]:
        """The other nodes for which these would wait."""
        collected_ns = self._collected_ns
        theirs_ns = {collected_ns[node] for node in nodes if node in collected_ns}
        if not theirs_ns:
            is_first = any(node in self.expected for node in nodes)
            return {*self.expected} - {*nodes, *collected_ns} if is_first else set()
        return {
            other
            for other in collected_ns.keys() - nodes
            if any(abs(collected_ns[other] - end_ns) < self._length_ns / 2 for end_ns in theirs_ns)
        }

    def _close_earlier_record(self, node: str) -> list[Interval]:
        """Close the record of the nodes that had stopped before this one began, if it is well before this one's."""
        later = self._buffers[node]
        stopped = {
            other: buffer
            for other, buffer in self._buffers.items()
            if buffer.last_arrival < later.first_arrival and buffer.end_ns + _GRACE_NS < later.start_ns
        }
        # A node that they do not await may only have a wrong clock, and says nothing of their stragglers.
        if not stopped or ((awaited := self._awaited(stopped)) and node not in awaited):
            return []
        return self._close(stopped)

    def _drop_past(self, buffer: NodeBuffer) -> bool:
        """Drop what a node holds from before the interval, as when it is catching up or has a wrong clock.

        That is done only if most nodes are past the interval's start. Returns whether anything was dropped.
        """
        start_ns, traces = self._start(), buffer.traces()
        kept = [trace for trace in traces if trace.end_ns > start_ns]
        if len(kept) == len(traces) or statistics.median_low(self._ends_ns()) <= start_ns:
            return False
        buffer.keep(kept or traces[-1:])
        if not kept:  # The node must still seem to hold enough to count as a clock outlier.
            buffer.seconds = self._length_ns / SECOND_NS
        return True

    def _close(self, buffers: Buffers) -> list[Interval]:
        """Take the first interval out of these buffers."""
        start_ns = self._start() if buffers is self._buffers else self._start_of(buffers)
        end_ns = start_ns + self._length_ns
        inside = {
            node: parts
            for node in sorted(buffers)
            if (parts := [part for trace in buffers[node].traces() if (part := trace.between(start_ns, end_ns))])
        }
        first_arrival = min(buffers[node].first_arrival for node in inside)
        last_arrival = max(buffers[node].last_arrival for node in inside)
        clock_outliers = []
        for node, buffer in sorted(buffers.items()):
            later = [part for trace in buffer.traces() if (part := trace.between(end_ns, None))]
            sent_beside = buffer.first_arrival < last_arrival and first_arrival < buffer.last_arrival
            if node not in inside and sent_beside and buffer.seconds * SECOND_NS > self._length_ns / 2:
                clock_outliers.append(node)
                later = []
            if node in inside or not later:
                self._collected_ns[node] = inside[node][-1].end_ns if node in inside else buffer.end_ns
            if later:
                buffer.keep(later)
            else:
                del self._buffers[node]
        self._start_ns = None
        self.additions += 1
        end_ns = min(end_ns, max(traces[-1].end_ns for traces in inside.values()))
        if end_ns - start_ns < _SHORTEST_S * SECOND_NS:
            return []
        signals = [assembled(parts, start_ns, end_ns) for parts in inside.values()]
        return [Interval(start_ns, end_ns, signals, clock_outliers)]


def intervals_of(traces: Iterable[Trace], length_ns: int = INTERVAL_NS) -> Iterator[Interval]:
    collector = IntervalCollector(length_ns)
    for trace in decimated(traces):
        yield from collector.push(trace)
    yield from collector.finish()
