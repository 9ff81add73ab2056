"""Third-party nodes, which send JSON messages of one sample or many. These are gathered into frames.

The stated rate says when each node's next sample is due. A message's time stamp is held against that:

- A fine stamp that has come lately is a repeat, and its message is dropped.
- A stamp close to the due time continues the frame under way. A fine stamp may be off by `jitter_s` and 5% of the
  message's length, by less than a sample, or by the node's own jitter, and the due time follows such stamps slowly.
  That jitter shows in the stamps that come early, which no lost sample can cause. A coarse stamp (in whole seconds, or
  the time of arrival) may be off by `_COARSE_SLACK_NS`, and the count of samples keeps the time.
- Any other stamp ends the frame and skips a sequence number, so that the pipeline reports a gap.

A frame also ends once it holds a second of samples, or its node has been silent for a second.
"""

import math
import re
import secrets
from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

import msgspec
import numpy as np

from spanward.arrays import Integers
from spanward.errors import InputError
from spanward.names import ID_RULE, is_id
from spanward.recordings import Trace
from spanward.recordings.channels import temperature_reading
from spanward.times import SECOND_NS, from_iso
from spanward.wire.frames import Frame, require_date
from spanward_gateway.settings import JsonSettings

_SCALE_G = 1e-7
_MOST_SAMPLES = 30_000
_MOST_NODES = 20_000
_COARSE_SLACK_NS = 2 * SECOND_NS  # It allows for times of arrival, and for stamps in whole seconds.
_MOST_JITTER_NS = 50_000_000
_FOLLOWS_IN_NS = SECOND_NS // 5
_JITTER_FADES_NS = 60 * SECOND_NS


@dataclass
class _NodeBuffer:
    sequence: int = 0
    due_ns: int = 0  # When the next sample is due.
    stamps_ns: deque[int] = field(default_factory=lambda: deque(maxlen=200))
    jitter_ns: float = 0.0
    # The frame under way.
    start_ns: int = 0
    pieces: list[Integers] = field(default_factory=list)
    samples: int = 0
    temperature_c: float | None = None
    heard_s: float = 0.0


class JsonNodes:
    def __init__(self, settings: JsonSettings) -> None:
        self._settings = settings
        self._boot = secrets.randbits(32)
        self._buffers: dict[tuple[str, str], _NodeBuffer] = {}
        levels = {"{structure}": "(?P<structure>[^/]*)", "{node}": "(?P<node>[^/]*)", "+": "[^/]*"}
        self.matches = re.compile(
            "/".join(levels.get(level) or re.escape(level) for level in settings.topic.split("/"))
        ).fullmatch
        self.subscription = re.sub(r"\{\w+\}", "+", settings.topic)

    def take(self, topic: str, payload: bytes, now_s: float, now_ns: int) -> Iterator[tuple[str, Frame]]:
        """Take in a message, and yield each frame that is now complete, with its structure."""
        settings, from_topic = self._settings, match.groupdict() if (match := self.matches(topic)) else {}
        try:
            content = msgspec.json.decode(payload)
        except (ValueError, RecursionError) as error:
            raise InputError(f"it is not JSON: {error}") from error
        for message in content if isinstance(content, list) else [content]:
            node = from_topic["node"] if "node" in from_topic else str(_field(message, settings.node))
            key = from_topic.get("structure", settings.structure or ""), node
            if not all(map(is_id, key)):
                raise InputError(f"its structure and node must each be {ID_RULE}")
            if key not in self._buffers and len(self._buffers) >= _MOST_NODES:
                raise InputError(f"a gateway can serve at most {_MOST_NODES} nodes")
            counts = self._counts(message)
            stamp_ns = (
                _time_ns(_field(message, settings.time)) if settings.time else now_ns - self._length_ns(len(counts))
            )
            require_date(stamp_ns)
            buffer = self._buffers.setdefault(key, _NodeBuffer())
            yield from ((key[0], frame) for frame in self._add(node, buffer, counts, stamp_ns))
            celsius = _field(message, settings.temperature, required=False) if settings.temperature else None
            buffer.temperature_c = (
                celsius if isinstance(celsius, int | float) and -100 <= celsius <= 200 else buffer.temperature_c
            )
            buffer.heard_s = now_s
            if buffer.samples >= settings.rate_hz:
                yield key[0], self._frame(node, buffer)

    def overdue(self, now_s: float) -> Iterator[tuple[str, Frame]]:
        """Yield the unfinished frame of each node that has paused, with its structure."""
        for (structure, node), buffer in self._buffers.items():
            if buffer.samples and now_s - buffer.heard_s > 1:
                yield structure, self._frame(node, buffer)

    def _add(self, node: str, buffer: _NodeBuffer, counts: Integers, stamp_ns: int) -> Iterator[Frame]:
        previous_ns = buffer.stamps_ns[-1] if buffer.stamps_ns else 1
        whole_seconds = stamp_ns % SECOND_NS == previous_ns % SECOND_NS == 0 and len(counts) < self._settings.rate_hz
        coarse = whole_seconds or not self._settings.time
        if not coarse and stamp_ns in buffer.stamps_ns:  # QoS 1 delivers some messages twice.
            return
        buffer.stamps_ns.append(stamp_ns)
        if coarse and abs(stamp_ns - buffer.due_ns) <= _COARSE_SLACK_NS:
            stamp_ns = buffer.due_ns
        elif not coarse and self._is_jitter(buffer, stamp_ns - buffer.due_ns, len(counts)):
            share = min(self._length_ns(len(counts)) / _FOLLOWS_IN_NS, 1)
            stamp_ns = buffer.due_ns + round(share * (stamp_ns - buffer.due_ns))
        else:
            if buffer.samples:
                yield self._frame(node, buffer)
            buffer.sequence += buffer.due_ns > 0  # The skipped number makes the pipeline report a gap.
        buffer.start_ns = buffer.start_ns if buffer.samples else stamp_ns
        buffer.pieces.append(counts)
        buffer.samples += len(counts)
        buffer.due_ns = stamp_ns + self._length_ns(len(counts))

    def _is_jitter(self, buffer: _NodeBuffer, late_ns: int, samples: int) -> bool:
        """Whether a stamp that is this late continues the stream. It also learns the node's jitter."""
        length_ns = self._length_ns(samples)
        buffer.jitter_ns *= math.exp(-length_ns / _JITTER_FADES_NS)
        if -_MOST_JITTER_NS <= late_ns < 0:
            buffer.jitter_ns = max(buffer.jitter_ns, -late_ns)
        stated_ns = self._settings.jitter_s * SECOND_NS + 0.05 * length_ns
        return abs(late_ns) <= max(
            stated_ns, min(max(0.9 * self._length_ns(1), 1.5 * buffer.jitter_ns), _MOST_JITTER_NS)
        )

    def _frame(self, node: str, buffer: _NodeBuffer) -> Frame:
        settings, counts = self._settings, np.concatenate(buffer.pieces)
        scale_g = settings.scale_g or _SCALE_G
        trace = Trace(
            node,
            buffer.start_ns,
            settings.rate_hz,
            settings.axes,
            counts,
            scale_g,
            settings.range_g,
            temperature_reading(buffer.temperature_c),
        )
        buffer.pieces, buffer.samples, buffer.sequence = [], 0, buffer.sequence + 1
        return Frame(self._boot, buffer.sequence % 2**32, trace)

    def _counts(self, message: Any) -> Integers:
        settings = self._settings
        columns = [_field(message, getattr(settings, axis)) for axis in settings.axes]
        try:
            values = np.array(columns, float).reshape(len(columns), -1).T
        except ValueError, TypeError, OverflowError:
            raise InputError("its samples must be numbers, or lists of numbers that are equally long") from None
        counts = np.rint(values if settings.scale_g else values * (settings.unit_g / _SCALE_G))
        if not (0 < len(counts) <= _MOST_SAMPLES and np.abs(counts).max() < 2**31):
            raise InputError(
                f"it needs 1 to {_MOST_SAMPLES:,} samples, none missing or beyond 200 g: check unit or scale_g"
            )
        return counts.astype(np.int32)

    def _length_ns(self, samples: int) -> int:
        return round(samples * SECOND_NS / self._settings.rate_hz)


def _field(message: Any, path: str, required: bool = True) -> Any:
    """The value at `path`, which goes through objects and lists, as in 'data.accel.2'."""
    for key in path.split("."):
        try:
            message = message[int(key) if isinstance(message, list) else key]
        except LookupError, TypeError, ValueError:
            if required:
                raise InputError(f"it has no field '{path}'") from None
            return None
    return message


def _time_ns(value: Any) -> int:
    """Read ISO 8601, or a count of s, ms, µs or ns since 1970. Only one of those units gives a plausible date."""
    if isinstance(value, str):
        return from_iso(value)
    if not isinstance(value, int | float) or not 1e8 < value < 4e18:
        raise InputError(f"its time, {value!r:.40}, is not a date. Leave out `time` to stamp messages on arrival")
    per_unit = 1000 ** (3 - int(math.log10(value / 4e6) // 3 if value >= 4e9 else 0))
    return value * per_unit if isinstance(value, int) else round(value * per_unit / 1000) * 1000
