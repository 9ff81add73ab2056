"""The binary frames that a node publishes, and the receipt that it gets."""

import math
import struct
from collections.abc import Iterable, Iterator
from typing import Any, get_args

import msgspec
import numpy as np

from spanward.arrays import Integers
from spanward.errors import InputError
from spanward.names import ID_RULE, is_id
from spanward.recordings.channels import TEMPERATURE, temperature_reading
from spanward.recordings.trace import MAX_RATE_HZ, MIN_RATE_HZ, Trace
from spanward.wire.messages import Doubt, Verdict, WindowResult

VERSION = 1
_MAGIC = b"SW"
_SAMPLES, _RECEIPT, _VERDICT = 1, 2, 3  # kinds of message
_AFTER_GAP, _HELD, _FOLLOWS = 1, 2, 4
_RECEIPT_LAYOUT = struct.Struct("<2sBBII")
_HEADER = struct.Struct("<2sBBBBBBIIqddffH2x")
_VERDICT_LAYOUT = struct.Struct("<2sBBBBxBIIqqffff6s2x")
_VERDICT_START = _MAGIC + bytes([VERSION, _VERDICT])
DOUBTS: tuple[Doubt | None, ...] = (None, *get_args(Doubt))  # by their code
_NO_SAMPLES = np.zeros((0, 1), np.int32)
_LONGEST_WINDOW_NS = 601 * 10**9
_AXES = ("", "x", "y", "xy", "z", "xz", "yz", "xyz")  # by bit mask
_WORDS: dict[int, np.dtype[Any]] = {2: np.dtype("<i2"), 4: np.dtype("<i4")}
_LATEST_NS = 2**62  # the year 2116
_COUNTABLE_NS = 2**63 - 2**50  # Any frame that starts by then ends within 64 bits.
LONGEST_HEADER_BYTES = _HEADER.size + 64
LARGEST_BYTES = LONGEST_HEADER_BYTES + 65535 * 3 * 4


class Frame(msgspec.Struct, frozen=True, eq=False, gc=False):
    """One message from a node.

    If the node judges for itself, `trace` has no samples, and only tells the time and the temperature.
    """

    boot: int
    sequence: int
    trace: Trace
    held: bool = False  # the node sends it again until it has a receipt
    follows: bool = False  # the node still holds the frame before it
    result: WindowResult | None = None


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


def runs(frames: Iterable[Frame]) -> Iterator[list[Frame]]:
    """Group neighbouring frames into runs that follow each other in both sequence and time."""
    run: list[Frame] = []
    for frame in frames:
        last = run[-1] if run else frame
        expected = last.trace.node, last.boot, last.sequence + 1
        if run and not (
            (frame.trace.node, frame.boot, frame.sequence) == expected and frame.trace.continues(last.trace)
        ):
            yield run
            run = []
        run.append(frame)
    if run:
        yield run


class Header(msgspec.Struct, frozen=True, gc=False):
    flags: int
    axes: str
    width: int
    node: str
    boot: int
    sequence: int
    start_ns: int
    rate_hz: float
    scale_g: float
    range_g: float
    temperature_c: float
    samples: int

    @classmethod
    def read(cls, payload: bytes, offset: int = 0) -> Header:
        if len(payload) < offset + _HEADER.size or not payload.startswith(_MAGIC, offset):
            raise InputError("not a Spanward frame")
        _, version, kind, flags, mask, width, node_bytes, *rest = _HEADER.unpack_from(payload, offset)
        start_ns, rate_hz, scale_g, range_g, _, samples = rest[2:]
        if version != VERSION or kind != _SAMPLES:
            raise InputError(f"frame version {version}, kind {kind}: only version {VERSION}, kinds 1 and 3 are known")
        if not (1 <= mask <= 7 and 2 <= width <= 4 and samples):
            raise InputError(f"axes mask {mask}, sample width {width} and {samples} samples do not make a frame")
        node = _node_id(payload, offset + _HEADER.size, node_bytes)
        if not MIN_RATE_HZ <= rate_hz <= MAX_RATE_HZ:
            raise InputError(f"a rate of {rate_hz:g} Hz is outside {MIN_RATE_HZ:g} to {MAX_RATE_HZ:g}")
        if not (1e-12 <= scale_g <= 1 and 0 <= range_g <= 1e6):
            raise InputError(f"a scale of {scale_g:g} g and a range of {range_g:g} g are not a sensor's")
        if abs(start_ns) > _COUNTABLE_NS:  # Within a pack, a date that is merely wrong must not cost the other frames.
            require_date(start_ns)
        return cls(flags, _AXES[mask], width, node, *rest)

    def frame(self, counts: Integers) -> Frame:
        slow = temperature_reading(_plausible_c(self.temperature_c))
        after_gap = self.flags & _AFTER_GAP > 0
        range_g = self.range_g or None
        trace = Trace(self.node, self.start_ns, self.rate_hz, self.axes, counts, self.scale_g, range_g, slow, after_gap)
        return Frame(self.boot, self.sequence, trace, self.flags & _HELD > 0, self.flags & _FOLLOWS > 0)


def require_date(start_ns: int) -> None:
    if not 0 <= start_ns < _LATEST_NS:
        raise InputError(f"a start time of {start_ns} ns is not between 1970 and 2116")


def _node_id(payload: bytes, offset: int, length: int) -> str:
    node = payload[offset : offset + length].decode("latin-1")
    if len(node) != length or not is_id(node):
        raise InputError(f"the node id is not {ID_RULE}")
    return node


def _plausible_c(temperature_c: float) -> float | None:
    """The temperature, or None if it is implausible: a broken thermometer must not cost the frame."""
    return temperature_c if -100 <= temperature_c <= 200 else None


def encode_header(frame: Frame, width: int, flags: int = 0) -> bytes:
    trace = frame.trace
    node = trace.node.encode("ascii")
    fixed = _HEADER.pack(
        _MAGIC,
        VERSION,
        _SAMPLES,
        flags | _AFTER_GAP * trace.after_gap,
        _AXES.index(trace.axes),
        width,
        len(node),
        frame.boot,
        frame.sequence,
        trace.start_ns,
        trace.rate_hz,
        trace.scale_g,
        trace.range_g or 0.0,
        trace.slow.get(TEMPERATURE, math.nan),
        len(trace.counts),
    )
    return fixed + node


def encode_frame(frame: Frame) -> bytes:
    """The frame's bytes, with the narrowest sample width that holds its counts."""
    counts = frame.trace.counts
    largest = max(int(counts.max()), -int(counts.min()) - 1)
    width = 2 if largest < 2**15 else 3 if largest < 2**23 else 4
    octets = np.ascontiguousarray(counts, "<i4").view(np.uint8).reshape(-1, 4)
    return encode_header(frame, width, _HELD * frame.held | _FOLLOWS * frame.follows) + octets[:, :width].tobytes()


def decode_frame(payload: bytes) -> Frame:
    if payload.startswith(_VERDICT_START):
        return _decode_verdict(payload)
    header = Header.read(payload)
    require_date(header.start_ns)
    body, width, shape = _HEADER.size + len(header.node), header.width, (header.samples, len(header.axes))
    if len(payload) != (size := body + shape[0] * shape[1] * width):
        raise InputError(f"the frame has {len(payload)} bytes, and its header says {size}")
    if width == 3:  # read 32 bits that end with each sample; the shift drops the surplus and extends the sign
        return header.frame(np.ndarray(shape, _WORDS[4], payload, body - 1, (3 * shape[1], 3)) >> 8)
    return header.frame(np.ndarray(shape, _WORDS[width], payload, body).astype(np.int32))


def _decode_verdict(payload: bytes) -> Frame:
    size = _VERDICT_LAYOUT.size
    if len(payload) <= size or len(payload) != size + payload[7]:
        raise InputError(f"a verdict frame has {size} bytes and the node id, not {len(payload)} in all")
    flags, caveat_code, node_bytes, boot, sequence, start_ns, end_ns, *rest = _VERDICT_LAYOUT.unpack_from(payload)[3:]
    score, rms_g, threshold_g, celsius, model = rest
    node, temperature_c, result = _node_id(payload, size, node_bytes), _plausible_c(round(celsius, 2)), None
    if not 0 <= start_ns <= end_ns < min(start_ns + _LONGEST_WINDOW_NS, _LATEST_NS):
        raise InputError(f"{start_ns} to {end_ns} ns is not a window of up to ten minutes, between 1970 and 2116")
    if not math.isnan(score):
        if not (0 <= score <= 1 and 0 <= rms_g <= 1e6 and 0 <= threshold_g <= 1e6 and caveat_code < len(DOUBTS)):
            raise InputError(
                f"score {score:g}, RMS {rms_g:g}, threshold {threshold_g:g} and doubt {caveat_code} are no verdict"
            )
        verdict = Verdict(model.hex(), round(score, 6), DOUBTS[caveat_code])
        result = WindowResult(node, start_ns, end_ns, rms_g, threshold_g, temperature_c, verdict)
    trace = Trace(node, end_ns, 1.0, "z", _NO_SAMPLES, 1.0, None, temperature_reading(temperature_c))
    return Frame(boot, sequence, trace, flags & _HELD > 0, flags & _FOLLOWS > 0, result)


def encode_receipt(boot: int, sequence: int) -> bytes:
    """A receipt, which tells the node that it need no longer hold this frame, nor any earlier one of that boot."""
    return _RECEIPT_LAYOUT.pack(_MAGIC, VERSION, _RECEIPT, boot, sequence)


def decode_receipt(payload: bytes) -> tuple[int, int]:
    """The boot and the sequence number that a receipt confirms."""
    if len(payload) != _RECEIPT_LAYOUT.size or not payload.startswith(encode_receipt(0, 0)[:4]):
        raise InputError("not a Spanward receipt")
    return _RECEIPT_LAYOUT.unpack(payload)[3:]
