"""The record as InfluxDB line protocol. docs/operations.md lists the measurements."""

import sqlite3
from collections import defaultdict
from collections.abc import Mapping, Sequence

import msgspec
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from msgspec.structs import replace

from spanward.times import SECOND_NS
from spanward.traces import Trace
from spanward.wire.messages import Survey
from spanward_cloud.alarms import Alarm
from spanward_cloud.monitor import Assessment, Status
from spanward_cloud.store.archive import Stored
from spanward_cloud.store.coverage import Fit

Value = str | float | int | None


def line(measurement: str, tags: Mapping[str, str], fields: Mapping[str, Value], time_ns: int) -> str:
    """Tags are ids, which need no escaping. Fields that are None are left out."""
    tagged = "".join(f",{name}={value}" for name, value in tags.items())
    values = ",".join(f"{name}={_field(value)}" for name, value in fields.items() if value is not None)
    return f"{measurement}{tagged} {values} {time_ns}\n"


def _field(value: str | float | int) -> str:
    if isinstance(value, str):
        return '"' + " ".join(value.splitlines()).replace("\\", "\\\\").replace('"', '\\"') + '"'
    return f"{value}i" if isinstance(value, int) else repr(value)


def _beside(time_ns: int, number: int) -> int:
    """InfluxDB keeps one point for each time, so a newcomer stands under a microsecond later."""
    return time_ns + 1 + number % 997


def _time_of(row: sqlite3.Row) -> int:
    return _beside(row["end_ns"], row["id"]) if row["aside"] else row["end_ns"]


def frame_lines(frames: Sequence[Stored]) -> bytes:
    """Every sample as its counts, and a summary of each frame for long ranges."""
    streams: dict[tuple[str, str, str, float], list[Trace]] = defaultdict(list)
    for _, structure, fit, frame in frames:
        trace = frame.trace
        if fit is Fit.OVERLAPS:
            trace = replace(trace, start_ns=_beside(trace.start_ns, frame.boot + frame.sequence))
        if fit is not Fit.MISDATED:
            streams[structure, trace.node, trace.axes, trace.scale_g].append(trace)
    parts = []
    for (structure, node, axes, scale_g), traces in streams.items():
        counts = np.concatenate([trace.counts for trace in traces])
        pieces: list[str | pa.Array] = [f"acceleration,node={node},structure={structure} scale_g={scale_g!r}"]
        for axis, column in zip(axes, counts.T, strict=True):
            pieces += [f",{axis}=", pa.array(column).cast(pa.string()), "i"]
        times_ns = np.concatenate([trace.times_ns() for trace in traces])
        lines = pc.binary_join_element_wise(*pieces, " ", pa.array(times_ns).cast(pa.string()), "\n", "")
        parts.append(pc.binary_join(pa.ListArray.from_arrays([0, len(lines)], lines), "")[0].as_buffer())
        tags = {"node": node, "structure": structure}
        for trace in traces:
            rms_g = (trace.counts.std(axis=0) * scale_g).tolist()
            fields = {f"rms_{axis}_g": value for axis, value in zip(axes, rms_g, strict=True)}
            parts.append(
                line("vibration", tags, fields | {"temperature_c": trace.temperature_c}, trace.start_ns).encode()
            )
    return b"".join(parts)


def result_line(row: sqlite3.Row) -> str:
    names = ("rms_g", "threshold_g", "model", "score", "doubt")
    tags = {"node": row["node"], "structure": row["structure"]}
    return line("window", tags, {name: row[name] for name in names}, _time_of(row))


def gap_line(row: sqlite3.Row) -> str:
    fields = {"seconds": (row["end_ns"] - row["start_ns"]) / SECOND_NS, "frames": row["frames"], "cause": row["cause"]}
    return line("gap", {"node": row["node"], "structure": row["structure"]}, fields, row["start_ns"])


def survey_lines(row: sqlite3.Row) -> str:
    survey = msgspec.json.decode(row["body"], type=Survey)
    assessment = msgspec.json.decode(row["assessment"], type=Assessment) if row["assessment"] else None
    tags, time_ns = {"structure": row["structure"]}, _time_of(row)
    fields: dict[str, Value] = {"modes_found": len(survey.modes), "temperature_c": survey.temperature_c()}
    changes = assessment.changes if assessment else {}
    if assessment:
        fields |= {"lsnn": assessment.lsnn, "modes": assessment.modes, "doubt": assessment.doubt}
    return line("survey", tags, fields, time_ns) + "".join(
        line("mode", {"mode_hz": mode} | tags, {"change": change}, time_ns) for mode, change in changes.items()
    )


def alarm_line(alarm: Alarm) -> str:
    """Stamped with its raising, so that its clearing rewrites the same point."""
    fields: dict[str, Value] = {
        "id": alarm.id,
        "message": alarm.finding.message,
        "nodes": ", ".join(alarm.finding.nodes),
        "active": int(alarm.cleared_ns is None),
        "cleared_ns": alarm.cleared_ns,
    }
    return line(
        "alarm",
        {"cause": alarm.cause, "kind": alarm.finding.kind, "structure": alarm.structure},
        fields,
        alarm.raised_ns,
    )


def state_line(status: Status, time_ns: int) -> str:
    fields: dict[str, Value] = {
        "state": status.state.value,
        "rank": status.state.rank,
        "reason": status.reason,
        "open_alarms": len(status.alarms),
    }
    return line("state", {"structure": status.structure}, fields, time_ns)
