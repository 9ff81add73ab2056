"""Exporting a period of one structure: raw data that reads back as a recording, and tables of results."""

from collections.abc import Callable, Iterator
from itertools import groupby
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet as pq

from spanward.files import replacing
from spanward.indicators.environment import air_temperature_c
from spanward.recordings import Trace
from spanward.recordings.writer import write_table
from spanward.times import HOUR_NS, to_datetime
from spanward_cloud.archive import gaps, samples
from spanward_cloud.database.database import Database

_TIME = pa.timestamp("ns", "UTC")
_TEXT, _NUMBER = pa.string(), pa.float64()
_PERIOD = {"start": _TIME, "end": _TIME}
_COLUMNS = {
    "modes": _PERIOD
    | {"frequency_hz": _NUMBER, "damping_ratio": _NUMBER, "temperature_c": _NUMBER, "strongest_at": _TEXT},
    "verdicts": {"node": _TEXT, **_PERIOD, "rms_g": _NUMBER, "temperature_c": _NUMBER}
    | {"model": _TEXT, "score": _NUMBER, "doubt": _TEXT},
    "observations": _PERIOD
    | {"indicator": _TEXT, "series": _TEXT, "value": _NUMBER, "evidence": _NUMBER, "doubt": _TEXT},
    "records": _PERIOD | {"judged": pa.bool_(), "windows": pa.int64(), "windows_that_look_damaged": pa.int64()},
    "watched_modes": _PERIOD
    | {"mode": _TEXT}
    | dict.fromkeys(("frequency_hz", "expected_hz", "band", "damping_ratio"), _NUMBER),
    "shocks": {"node": _TEXT, "at": _TIME, "axis": _TEXT, "peak_g": _NUMBER},
    "gaps": {"node": _TEXT, **_PERIOD, "seconds": _NUMBER, "cause": _TEXT},
    "alarms": {"id": _TEXT, "kind": _TEXT, "raised_at": _TIME, "cleared_at": _TIME}
    | dict.fromkeys(("stage", "finding", "nodes", "message"), _TEXT),
}
_ROWS_AT_ONCE = 20_000


def export(
    database: Database,
    structure: str,
    period_ns: tuple[int, int],
    folder: Path,
    kind: str,
    raw: bool,
    on_progress: Callable[[float], None],
) -> dict[str, int]:
    """Write the files, and return the counts of samples and rows. `kind` is csv, parquet or mseed (with CSV tables)."""
    counts = {"samples": _export_raw(database, structure, period_ns, folder / "raw", kind, on_progress) if raw else 0}
    for name, rows in _rows(database, structure, *period_ns).items():
        schema, counts[name] = pa.schema(_COLUMNS[name]), 0
        writer = pq.ParquetWriter if kind == "parquet" else pyarrow.csv.CSVWriter
        with (
            replacing(folder / f"{name}.{'parquet' if kind == 'parquet' else 'csv'}") as file,
            writer(file, schema) as out,
        ):
            for _, numbered in groupby(enumerate(rows), key=lambda pair: pair[0] // _ROWS_AT_ONCE):
                batch = pa.record_batch([*zip(*(row for _, row in numbered), strict=True)], schema=schema)
                out.write_batch(batch)
                counts[name] += len(batch)
    return counts


def _rows(database: Database, structure: str, since_ns: int, until_ns: int) -> dict[str, Iterator[Any]]:
    """The rows of each table. No text here comes from a person, and none can begin as a spreadsheet's formula does."""
    period = structure, since_ns, until_ns
    return {
        "modes": (
            (
                result.start_ns,
                result.end_ns,
                mode.frequency_hz,
                mode.damping_ratio,
                air_temperature_c(result),
                max(mode.shape, key=mode.shape.__getitem__),
            )
            for result in (stored.result for stored in database.intervals.during(*period))
            for mode in result.modes
        ),
        "verdicts": database.windows(*period),
        "observations": (
            (stored.result.start_ns, stored.result.end_ns, *series, stored.assessment.doubt)
            for stored in database.intervals.during(*period)
            if stored.assessment
            for series in stored.assessment.series()
        ),
        "records": (
            (stored.result.start_ns, stored.result.end_ns, is_judged, stored.summary.windows, stored.summary.damaged)
            for stored in database.intervals.during(*period)
            for is_judged in [bool(stored.assessment and not stored.assessment.doubt)]
        ),
        "watched_modes": (
            (stored.result.start_ns, stored.result.end_ns, m.known, m.found_hz, m.expected_hz, m.band, m.damping_ratio)
            for stored in database.intervals.during(*period)
            for m in stored.summary.modes
            if m.known
        ),
        "shocks": ((shock.node, shock.end_ns, shock.axis, shock.peak_g) for shock in database.shocks(*period)),
        "gaps": reversed(gaps.missing(database, *period)),
        "alarms": (
            (
                alarm.id,
                alarm.finding.kind,
                alarm.raised_ns,
                None if case.ends_with_data else alarm.cleared_ns,
                case.stage.value,
                case.outcome and case.outcome.value,
                " ".join(alarm.finding.nodes),
                alarm.finding.message,
            )
            for case in database.cases.during(*period)[::-1]
            for alarm in [case.alarm]
        ),
    }


def _export_raw(
    database: Database,
    structure: str,
    period_ns: tuple[int, int],
    folder: Path,
    kind: str,
    on_progress: Callable[[float], None],
) -> int:
    """Write a file for each node and hour, and another where its settings change. Returns the number of samples."""
    stretches = database.connection.execute(
        "SELECT node, max(start_ns, ?2), min(end_ns, ?3) FROM coverage "
        "WHERE structure = ?1 AND end_ns > ?2 AND start_ns < ?3 AND NOT misdated",
        (structure, *period_ns),
    )
    hours = sorted(
        {
            (hour, node)
            for node, start_ns, end_ns in stretches
            for hour in range(start_ns // HOUR_NS, (end_ns - 1) // HOUR_NS + 1)
        }
    )
    written = 0
    for done, (hour, node) in enumerate(hours):
        since_ns, until_ns = max(hour * HOUR_NS, period_ns[0]), min((hour + 1) * HOUR_NS, period_ns[1])
        traces = [
            part
            for t in samples.read(database, structure, [node], since_ns, until_ns)
            if (part := t.between(since_ns, until_ns))
        ]
        for _, alike in groupby(
            traces, key=lambda trace: (trace.axes, trace.scale_g, trace.range_g, round(trace.rate_hz, 1))
        ):
            file_traces = list(alike)
            _write(folder / node / f"{node}_{to_datetime(file_traces[0].start_ns):%Y%m%dT%H%M%S%f}.{kind}", file_traces)
            written += sum(map(len, file_traces))
        on_progress((done + 1) / len(hours))
    return written


def _write(path: Path, traces: list[Trace]) -> None:
    if path.suffix == ".mseed":
        from spanward.recordings.formats.mseed import write_mseed

        write_mseed(path, traces)
    else:
        write_table(path, [traces], exact=True)
