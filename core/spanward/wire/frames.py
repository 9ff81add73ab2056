"""The binary frame that a node publishes."""

import math
import struct
from collections.abc import Iterable, Iterator

import msgspec
import numpy as np

from spanward.errors import InputError
from spanward.names import ID_RULE, is_id
from spanward.traces.trace import MAX_RATE_HZ, MIN_RATE_HZ, Trace

VERSION = 1
_MAGIC = b"SW"
_SAMPLES = 1  # the kind of message; others are reserved
_AFTER_GAP = 1
_HEADER = struct.Struct("<2sBBBBBBIIqddffH2x")
_AXES = ("", "x", "y", "xy", "z", "xz", "yz", "xyz")  # by bit mask
_LATEST_NS = 2**62  # the year 2116


class Frame(msgspec.Struct, frozen=True, eq=False):
    boot: int
    sequence: int
    trace: Trace


class Framer:
    """Numbers the frames of nodes that share one boot."""

    def __init__(self, boot: int) -> None:
        self._boot = boot
        self._next: dict[str, int] = {}

    def frames(self, traces: Iterable[Trace]) -> Iterator[Frame]:
        for trace in traces:
            sequence = self._next.get(trace.node, 0)
            self._next[trace.node] = sequence + 1
            yield Frame(self._boot, sequence, trace)


def encode_frame(frame: Frame) -> bytes:
    """Uses the narrowest sample width that holds the counts."""
    trace = frame.trace
    largest = max(int(trace.counts.max()), -int(trace.counts.min()) - 1)
    width = 2 if largest < 2**15 else 3 if largest < 2**23 else 4
    node = trace.node.encode("ascii")
    header = _HEADER.pack(
        _MAGIC,
        VERSION,
        _SAMPLES,
        _AFTER_GAP * trace.after_gap,
        _AXES.index(trace.axes),
        width,
        len(node),
        frame.boot,
        frame.sequence,
        trace.start_ns,
        trace.rate_hz,
        trace.scale_g,
        trace.range_g or 0.0,
        math.nan if trace.temperature_c is None else trace.temperature_c,
        len(trace),
    )
    octets = np.ascontiguousarray(trace.counts, "<i4").view(np.uint8).reshape(-1, 4)
    return header + node + octets[:, :width].tobytes()


def decode_frame(payload: bytes) -> Frame:
    if len(payload) < _HEADER.size or payload[:2] != _MAGIC:
        raise InputError("not a Spanward frame")
    fields = _HEADER.unpack_from(payload)
    version, kind, flags, mask, width, node_bytes, boot, sequence = fields[1:9]
    start_ns, rate_hz, scale_g, range_g, temperature_c, samples = fields[9:]
    if version != VERSION or kind != _SAMPLES:
        raise InputError(f"frame version {version}, kind {kind}: only version {VERSION}, kind 1 is known")
    if not (1 <= mask <= 7 and 2 <= width <= 4 and samples):
        raise InputError(f"axes mask {mask}, sample width {width} and {samples} samples do not make a frame")
    axes = _AXES[mask]
    body = _HEADER.size + node_bytes
    values = samples * len(axes)
    if len(payload) != body + values * width:
        raise InputError(f"the frame has {len(payload)} bytes, and its header says {body + values * width}")
    node = payload[_HEADER.size : body].decode("latin-1")
    if not is_id(node):
        raise InputError(f"the node id is not {ID_RULE}")
    if not MIN_RATE_HZ <= rate_hz <= MAX_RATE_HZ:
        raise InputError(f"a rate of {rate_hz:g} Hz is outside {MIN_RATE_HZ:g} to {MAX_RATE_HZ:g}")
    if not (1e-12 <= scale_g <= 1 and 0 <= range_g <= 1e6):
        raise InputError(f"a scale of {scale_g:g} g and a range of {range_g:g} g are not a sensor's")
    if not 0 <= start_ns < _LATEST_NS:
        raise InputError(f"a start time of {start_ns} ns is not between 1970 and 2116")
    # Read 32 bits that end with each sample; the arithmetic shift drops the surplus and extends the sign.
    words = np.ndarray((values,), "<i4", payload, body + width - 4, (width,))
    counts = (words >> 8 * (4 - width)).reshape(samples, len(axes))
    # A broken thermometer must not cost the acceleration.
    known_c = temperature_c if -100 <= temperature_c <= 200 else None
    trace = Trace(node, start_ns, rate_hz, axes, counts, scale_g, range_g or None, known_c, flags & _AFTER_GAP > 0)
    return Frame(boot, sequence, trace)
