"""The archive's Parquet format: a row per trace, with its counts in a list per axis."""

from collections.abc import Iterator, Sequence

import numpy as np
import pyarrow as pa

from spanward.errors import InputError
from spanward.traces.trace import Trace

VERSION_KEY = b"spanward.archive"
VERSION = b"1"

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
        offsets = np.cumsum([0, *map(len, counts)], dtype=np.int32)
        columns[axis] = pa.ListArray.from_arrays(offsets, np.concatenate(counts, dtype=np.int32))
    return pa.table(columns, metadata={VERSION_KEY: VERSION})


def from_table(table: pa.Table) -> Iterator[Trace]:
    version = table.schema.metadata[VERSION_KEY]
    if version != VERSION:
        raise InputError(f"archive version {version.decode()} is from a newer Spanward. Upgrade Spanward.")
    for batch in table.to_batches():
        lists = {axis: (batch[axis].values.to_numpy(), batch[axis].offsets.to_pylist()) for axis in "xyz"}
        for row, fields in enumerate(batch.select(list(_FIELDS)).to_pylist()):
            counts = {axis: values[at[row] : at[row + 1]] for axis, (values, at) in lists.items()}
            axes = "".join(axis for axis in "xyz" if len(counts[axis]))
            yield Trace(axes=axes, counts=np.column_stack([counts[axis] for axis in axes]), **fields)
