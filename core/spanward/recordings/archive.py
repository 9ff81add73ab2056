"""The archive's Parquet format: a row per trace, with a list per axis.

A count is its row's `x_base` plus its value in `x`. The base puts a node's noise within one byte, which saves a third.

A file is *sealed*: its metadata holds the CRC-32 of the whole file, taken with zeros in the place of that number. The
pages have Parquet's own checksums too, for other programs, but those would leave the headers and the footer open.
"""

import zlib
from collections.abc import Iterator, Sequence

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from spanward.arrays import Integers
from spanward.errors import InputError
from spanward.recordings.channels import temperature_reading
from spanward.recordings.trace import Trace

VERSION_KEY = b"spanward.archive"
VERSION = b"1"

_SEAL_KEY, _SEAL = "spanward.seal", b"crc32 of this file: "
_UNSEALED = b"0" * 8
_FIELDS = {
    "node": pa.string(),
    "start_ns": pa.int64(),
    "rate_hz": pa.float64(),
    "scale_g": pa.float64(),
    "range_g": pa.float64(),
    "temperature_c": pa.float64(),
    "after_gap": pa.bool_(),
}


def to_table(traces: Sequence[Trace]) -> pa.Table:
    columns = {name: pa.array([getattr(t, name) for t in traces], kind) for name, kind in _FIELDS.items()}
    for axis in "xyz":
        counts = [t.counts[:, t.axes.index(axis)] if axis in t.axes else t.counts[:0, 0] for t in traces]
        lengths = [*map(len, counts)]
        firsts = {t.node: column for t, column in zip(reversed(traces), reversed(counts), strict=True) if len(column)}
        base_by_node = {node: _base(column) for node, column in firsts.items()}
        bases = np.array([base_by_node.get(t.node, 0) for t in traces], np.int32)
        values = np.concatenate(counts, dtype=np.int32)
        if len(values) and not -(2**29) < values.min() <= values.max() < 2**29:
            bases[:] = 0  # the difference might not fit
        columns[f"{axis}_base"] = pa.array(bases)
        offsets = np.cumsum([0, *lengths], dtype=np.int32)
        columns[axis] = pa.ListArray.from_arrays(offsets, values - np.repeat(bases, lengths))
    return pa.table(columns, metadata={VERSION_KEY: VERSION})


def _base(counts: Integers) -> int:
    return max(int(np.median(counts)) - 128, -(2**30))


def _counts(batch: pa.RecordBatch, axis: str) -> tuple[Integers, list[int]]:
    """The counts of all rows end to end, and where each row starts."""
    offsets = batch[axis].offsets.to_numpy()
    bases = np.repeat(batch[f"{axis}_base"].to_numpy(), np.diff(offsets))
    return batch[axis].flatten().to_numpy() + bases, (offsets - offsets[0]).tolist()


def from_table(table: pa.Table) -> Iterator[Trace]:
    version = table.schema.metadata[VERSION_KEY]
    if version != VERSION:
        raise InputError(f"archive version {version.decode()} is from a newer Spanward. Upgrade Spanward.")
    for batch in table.to_batches():
        lists = {axis: _counts(batch, axis) for axis in "xyz"}
        for row, fields in enumerate(batch.select(list(_FIELDS)).to_pylist()):
            counts = {axis: values[starts[row] : starts[row + 1]] for axis, (values, starts) in lists.items()}
            axes = "".join(axis for axis in "xyz" if len(counts[axis]))
            slow = temperature_reading(fields.pop("temperature_c"))
            yield Trace(axes=axes, counts=np.column_stack([counts[axis] for axis in axes]), slow=slow, **fields)


def to_file(table: pa.Table) -> bytes:
    """The sealed file of a table. Its columns of counters, such as `sequence`, are stored as differences."""
    counting = {name: "DELTA_BINARY_PACKED" for name in ("id", "sequence", "start_ns") if name in table.column_names}
    samples = {f"{axis}.list.element": "BYTE_STREAM_SPLIT" for axis in "xyz"}
    repeating = [name for name in table.column_names if name not in (*counting, "x", "y", "z")]
    table, sink = table.replace_schema_metadata({VERSION_KEY: VERSION}), pa.BufferOutputStream()
    encodings = {"use_dictionary": repeating, "column_encoding": counting | samples}
    with pq.ParquetWriter(sink, table.schema, compression="zstd", write_page_checksum=True, **encodings) as writer:
        writer.write_table(table)
        writer.add_key_value_metadata({_SEAL_KEY: _SEAL + _UNSEALED})
    content = sink.getvalue().to_pybytes()
    before, _, after = content.rpartition(_SEAL + _UNSEALED)
    return b"%b%b%08x%b" % (before, _SEAL, zlib.crc32(content), after)


def is_sealed(content: bytes) -> bool:
    """Whether the file has a checksum, which those of the first release lack. Raises `InputError` if it is wrong."""
    before, seal, rest = content.rpartition(_SEAL)
    if seal and b"%08x" % zlib.crc32(b"".join([before, seal, _UNSEALED, rest[8:]])) != rest[:8]:
        raise InputError("its checksum is wrong")
    return bool(seal)


def from_file(content: bytes) -> pa.Table:
    """The table in a file. Raises `InputError` if the file is damaged."""
    is_sealed(content)
    try:
        return pq.ParquetFile(pa.BufferReader(content), page_checksum_verification=True).read()
    except (pa.ArrowException, OSError, ValueError) as error:
        raise InputError(f"it is cut short or spoiled ({str(error).strip():.100})") from error
