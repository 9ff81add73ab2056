"""A table with a row per sample, as traces."""

from collections.abc import Callable, Iterator, Sequence
from typing import Protocol

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from spanward.arrays import Floats, stretches
from spanward.errors import InputError
from spanward.times import HOUR_NS, SECOND_NS
from spanward.traces.cells import TimeReader, is_text, numbers, trimmed
from spanward.traces.columns import Column, NodeColumns, acceleration_unit_g, celsius_from, lay_out
from spanward.traces.options import ReadOptions
from spanward.traces.sampling import Run, Sampling
from spanward.traces.trace import Trace

SCALE_G = 1e-8  # one count; far below any accelerometer's noise
LARGEST_G = 20.0
_FILL_VALUE = 9999  # loggers write this or more for "no reading"
_PIECE_ROWS = 120_000
_TRACE_S = 60  # a trace has one temperature


class Table(Protocol):
    titles: list[str]
    ranges_g: dict[int, float]  # by column, where the file says at what value the sensor clips

    def batches(self, columns: Sequence[int]) -> Iterator[pa.RecordBatch]: ...


class TableReader:
    def __init__(self, table: Table, options: ReadOptions, note: Callable[[str], None]) -> None:
        self._table = table
        self._options = options
        self._note = note
        self._layout = lay_out(table.titles, options.unit)
        self.nodes = tuple(node.node for node in self._layout.nodes)
        if not self._layout.time and options.rate_hz is None:
            raise InputError("no time column. Name one 'time', or pass --rate.")
        if self._layout.left_out:
            note("not acceleration, so left out: " + ", ".join(c.title for c in self._layout.left_out))
        if not all(column.axis for node in self._layout.nodes for column in node.axes.values()):
            note("a column that names no axis is taken as z, the vertical")

    def start_ns(self) -> int:
        """The first time in the file, without reading on."""
        if self._layout.time:
            clock = TimeReader(self._layout.time[0], self._options, self._note)
            for batch in self._table.batches([column.index for column in self._layout.time]):
                if len(cells := self._time_cells(batch).drop_null()):
                    return int(clock.read(cells)[0])
        return 0

    def traces(self) -> Iterator[Trace]:
        """In order of their start."""
        layout = self._layout
        clock = TimeReader(layout.time[0], self._options, self._note) if layout.time else None
        sampling = Sampling()
        nodes = [_Node(node, self._table.ranges_g, self._options.unit, self._note) for node in layout.nodes]
        rows = 0
        for piece in self._pieces():
            if clock:
                cells = self._time_cells(piece)
                if cells.null_count:
                    piece, cells = self._without_untimed_rows(piece, cells), cells.drop_null()
                if not len(cells):
                    continue
                runs = sampling.runs(clock.read(cells))
                self._check_stated_rate(runs[0].rate_hz)
            else:
                rate_hz = self._options.rate_hz or 0.0
                runs = [Run(0, len(piece), round(rows * SECOND_NS / rate_hz), rate_hz, rows == 0)]
            rows += len(piece)
            columns = dict(zip(layout.used, piece.columns, strict=True))
            traces = [trace for node in nodes for trace in node.traces(columns, runs)]
            yield from (trace for _, trace in sorted(traces, key=lambda pair: pair[0]))

    def _pieces(self) -> Iterator[pa.RecordBatch]:
        """A fixed number of rows at a time, so that no result depends on how the file was encoded."""
        held: list[pa.RecordBatch] = []
        for batch in self._table.batches([column.index for column in self._layout.used]):
            held.append(batch)
            while sum(map(len, held)) >= _PIECE_ROWS:
                rows = pa.concat_batches(held) if len(held) > 1 else held[0]
                yield rows.slice(0, _PIECE_ROWS)
                held = [rows.slice(_PIECE_ROWS)]
        if sum(map(len, held)):
            yield pa.concat_batches(held)

    def _time_cells(self, batch: pa.RecordBatch) -> pa.Array:
        parts = batch.columns[: len(self._layout.time)]
        if len(parts) == 2:
            return pc.binary_join_element_wise(*(trimmed(part.cast(pa.string())) for part in parts), " ")
        return trimmed(parts[0]) if is_text(parts[0]) else parts[0]

    def _without_untimed_rows(self, piece: pa.RecordBatch, cells: pa.Array) -> pa.RecordBatch:
        untimed = piece.filter(cells.is_null())
        if any(column.null_count < len(column) for column in untimed.columns):
            self._note("rows without a time are left out")
        return piece.filter(cells.is_valid())

    def _check_stated_rate(self, rate_hz: float) -> None:
        stated_hz = self._options.rate_hz
        if stated_hz and abs(rate_hz / stated_hz - 1) > 0.001:
            raise InputError(f"its times give {rate_hz:g} Hz, not the {stated_hz:g} of --rate. Leave that out.")


class _Node:
    """One node's columns, followed from piece to piece."""

    def __init__(
        self, columns: NodeColumns, ranges_g: dict[int, float], unit: str | None, note: Callable[[str], None]
    ) -> None:
        self._columns = columns
        self._range_g = next((ranges_g[c.index] for c in columns.axes.values() if c.index in ranges_g), None)
        self._unit = unit or ""
        self._note = note
        self._unbroken = False  # whether the last row of the previous piece was valid
        self._temperature: tuple[int, float] | None = None

    def traces(self, cells: dict[Column, pa.Array], runs: list[Run]) -> Iterator[tuple[int, Trace]]:
        """Each trace with its first row."""
        read = {axis: self._acceleration_g(cells[c], c) for axis, c in self._columns.axes.items()}
        # An axis that is mostly empty would cut the others to shreds.
        filled = {axis: np.isfinite(values) for axis, values in read.items()}
        most = max(flags.sum() for flags in filled.values())
        axes = "".join(axis for axis, flags in filled.items() if flags.sum() > most / 2)
        if len(axes) < len(read):
            self._note(f"node {self._columns.node} has a channel that is mostly empty, and left out there")
        if not axes:
            self._unbroken = False
            return
        valid = np.logical_and.reduce([filled[axis] for axis in axes])
        counts = np.zeros((len(valid), len(axes)), np.int32, order="F")
        for column, axis in enumerate(axes):
            np.copyto(counts[:, column], np.rint(read[axis] / SCALE_G), "unsafe", where=valid)
        celsius = self._celsius(cells)
        for run in runs:
            longest = round(_TRACE_S * run.rate_hz)
            for start, stop in stretches(valid[run.start : run.stop]):
                joined = start == 0 and not run.after_gap and (valid[run.start - 1] if run.start else self._unbroken)
                for first in range(start, stop, longest):
                    rows = slice(run.start + first, run.start + min(first + longest, stop))
                    start_ns = run.start_ns + round(first * SECOND_NS / run.rate_hz)
                    temperature_c = None if celsius is None else self._temperature_c(celsius[rows], start_ns)
                    yield (
                        rows.start,
                        Trace(
                            self._columns.node,
                            start_ns,
                            run.rate_hz,
                            axes,
                            counts[rows],
                            SCALE_G,
                            self._range_g,
                            temperature_c,
                            after_gap=first == start and not joined,
                        ),
                    )
        self._unbroken = bool(valid[-1])

    def _acceleration_g(self, cells: pa.Array, column: Column) -> Floats:
        unit_g = acceleration_unit_g(column.unit or self._unit) or 0.0
        values_g = numbers(cells, column.title) * unit_g
        sizes_g = np.abs(values_g)
        sample_g = sizes_g[:: 1 + len(sizes_g) // 500]
        sample_g = sample_g[sample_g < max(_FILL_VALUE * unit_g, LARGEST_G)]
        if len(sample_g) and (typical_g := np.median(sample_g)) > 3:
            raise InputError(
                f"column '{column.title}' is typically {typical_g:.3g} g, which no bridge does. Check its unit."
            )
        if (wild := sizes_g > LARGEST_G).any():
            self._note(f"values beyond {LARGEST_G:g} g in '{column.title}' are taken as missing")
            values_g[wild] = np.nan
        return values_g

    def _celsius(self, cells: dict[Column, pa.Array]) -> Floats | None:
        column = self._columns.temperature
        if column is None:
            return None
        gain, offset = celsius_from(column.unit)
        return numbers(cells[column], column.title) * gain + offset

    def _temperature_c(self, celsius: Floats, time_ns: int) -> float | None:
        """A thermometer is often read less often than acceleration, so a reading holds for two hours."""
        readings = celsius[(celsius > -80) & (celsius < 100)]
        if len(readings):
            self._temperature = time_ns, round(float(readings.mean()), 2)
        fresh = self._temperature and abs(time_ns - self._temperature[0]) <= 2 * HOUR_NS
        return self._temperature[1] if fresh and self._temperature else None
