"""Frames compressed together, without loss: differences, a byte plane at a time, through zlib."""

import zlib
from collections.abc import Iterable
from itertools import groupby

import numpy as np

from spanward.arrays import Array, Integers
from spanward.errors import InputError
from spanward.wire.frames import LONGEST_HEADER_BYTES, Frame, Header, encode_header
from spanward.wire.messages import inflate

_HEADER_WORDS = LONGEST_HEADER_BYTES // 4


def pack(frames: Iterable[Frame]) -> bytes:
    """Each node's frames keep their order."""
    ordered = sorted(frames, key=lambda frame: frame.trace.node)
    headers = b"".join(encode_header(frame, 4).ljust(LONGEST_HEADER_BYTES, b"\0") for frame in ordered)
    table = np.frombuffer(headers, "<i4").reshape(-1, _HEADER_WORDS)
    groups = groupby(ordered, key=lambda frame: frame.trace.axes)
    counts = (np.concatenate([frame.trace.counts for frame in alike]) for _, alike in groups)
    return deflated(len(ordered).to_bytes(4, "little") + _planes(table).tobytes(), counts)


def deflated(head: bytes, tables: Iterable[Integers]) -> bytes:
    deflater = zlib.compressobj(strategy=zlib.Z_RLE)  # noise holds no repeats worth looking for
    packed = [deflater.compress(head)]
    for plane in (plane for table in tables for plane in _planes(table)):
        packed += deflater.flush(zlib.Z_BLOCK), deflater.compress(plane)  # each plane gets a code of its own
    return b"".join(packed) + deflater.flush()


def unpack(body: bytes) -> list[Frame]:
    content = inflate(body)
    count = int.from_bytes(content[:4], "little")
    headers = table_in(content, 4, count, _HEADER_WORDS).tobytes()
    offset = 4 + len(headers)
    frames = []
    read = (Header.read(headers, at) for at in range(0, len(headers), LONGEST_HEADER_BYTES))
    for axes, grouped in groupby(read, key=lambda header: header.axes):
        alike = list(grouped)
        counts = table_in(content, offset, sum(header.samples for header in alike), len(axes))
        offset += counts.nbytes
        start = 0
        for header in alike:
            frames.append(header.frame(counts[start : start + header.samples]))
            start += header.samples
    if offset != len(content):
        raise InputError("a pack is longer than its frames")
    return frames


def _planes(table: Integers) -> Array:
    """Steps down each column, zigzagged so that small ones of either sign leave the upper bytes zero."""
    steps = np.array(table.T, "<i4", order="C")
    steps[:, 1:] -= steps[:, :-1]
    zigzag = (steps << 1) ^ (steps >> 31)
    return np.ascontiguousarray(zigzag.view(np.uint8).reshape(-1, 4).T)


def table_in(content: bytes, offset: int, rows: int, columns: int) -> Integers:
    if offset + 4 * rows * columns > len(content):
        raise InputError("a pack is shorter than its frames")
    planes = np.frombuffer(content, np.uint8, 4 * rows * columns, offset).reshape(4, -1)
    zigzag = np.stack(list(planes), axis=1).view("<u4").reshape(columns, rows)
    steps = ((zigzag >> 1) ^ -(zigzag & 1)).view(np.int32)
    return np.ascontiguousarray(steps.cumsum(axis=1, dtype=np.int32).T, "<i4")
