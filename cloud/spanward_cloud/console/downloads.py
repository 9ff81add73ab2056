"""Files that the console hands out."""

import csv
import io
import zipfile
from itertools import groupby

import pyarrow.csv

from spanward.recordings import Trace
from spanward.recordings.writer import native_table
from spanward.times import Period, iso, to_datetime
from spanward_cloud.archive import samples
from spanward_cloud.console import signals
from spanward_cloud.database.cases import Change
from spanward_cloud.database.database import Database
from spanward_cloud.lifecycle import Case

_MOST_NODES = 8


def evidence_periods(database: Database, case: Case) -> list[Period]:
    """The periods of an alarm's download, in order and apart: before the change, its onset, and the latest raising."""
    alarm, periods = case.alarm, [case.onset_ns, case.evidence_ns]
    if alarm.finding.nodes and (before := signals.period_before(database, case)):
        periods.append(before)
    joined: list[Period] = []
    for since_ns, until_ns in sorted(periods):
        if joined and since_ns <= joined[-1][1]:
            since_ns, until_ns = joined[-1][0], max(joined.pop()[1], until_ns)
        joined.append((since_ns, until_ns))
    return [period for period in joined if samples.covered(database, alarm.structure, *period)]


def evidence(database: Database, case: Case, other_nodes: list[str]) -> bytes | None:
    """A zip of the raw data, if any is held. Each node has its own clock, and so a file for each period."""
    alarm, content = case.alarm, io.BytesIO()
    nodes = list(dict.fromkeys([*alarm.finding.nodes, *other_nodes]))[:_MOST_NODES]
    with zipfile.ZipFile(content, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as bundle:
        for period in evidence_periods(database, case):
            traces = (
                part for t in samples.read(database, alarm.structure, nodes, *period) if (part := t.between(*period))
            )
            for (node, axes), alike in groupby(sorted(traces, key=_channels), key=_channels):
                own = [*alike]
                times = (f"{to_datetime(time_ns):%Y%m%dT%H%M%S}Z" for time_ns in (own[0].start_ns, own[-1].end_ns))
                with bundle.open(f"{node}_{axes}_{'-'.join(times)}.csv", "w") as file:
                    pyarrow.csv.write_csv(native_table([own], exact=True), file)
    return content.getvalue() if bundle.namelist() else None


def audit_trail(changes: list[Change]) -> bytes:
    text = io.StringIO()
    writer = csv.writer(text, quoting=csv.QUOTE_ALL)
    writer.writerow(
        ["time", "structure", "alarm", "kind", "who", "action", "stage", "finding", "note", "shelved_until"]
    )
    for change in changes:
        case, alarm = change.case, change.case.alarm
        step = change.who, change.action, case.stage, case.outcome or "", change.note
        until = iso(case.shelved_until_ns) if case.shelved_until_ns else ""
        writer.writerow(map(_inert, (iso(change.at_ns), alarm.structure, alarm.id, alarm.finding.kind, *step, until)))
    return text.getvalue().encode("utf-8-sig")


def _channels(trace: Trace) -> tuple[str, str]:
    return trace.node, trace.axes


def _inert(cell: str) -> str:
    """The cell, with a quote before it if a spreadsheet would take it for a formula."""
    return f"'{cell}" if cell.lstrip().startswith(("=", "+", "-", "@")) else cell
