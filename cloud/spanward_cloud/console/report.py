"""The report of one structure over a period, for printing."""

import statistics
import time
from collections import defaultdict
from dataclasses import dataclass
from datetime import datetime
from typing import Any

from spanward.settings import Structure
from spanward.times import SECOND_NS, to_datetime
from spanward_cloud.archive import gaps
from spanward_cloud.console import charts
from spanward_cloud.console.views import AlarmStory, AlarmView, ChangeView, MaintenanceView
from spanward_cloud.database.database import Database
from spanward_cloud.database.intervals import ModePoint, Summarised
from spanward_cloud.lifecycle import CLOUD_ITSELF, Case

_MOST_INTERVALS = 600
_MOST_LISTED = 100


@dataclass
class NodeAvailability:
    node: str
    raw_share: float  # The share of the period whose raw data the cloud holds.
    gaps: int
    lost_s: float
    misdated_s: float


@dataclass
class ModeSummary:
    baseline_hz: float
    lowest_hz: float
    highest_hz: float
    latest_change: float  # After temperature, as the median of its last ten intervals shown.
    band: float  # The share either side within which one healthy interval stays.


@dataclass
class Event:
    at: datetime
    node: str
    what: str


@dataclass
class PeriodReport:
    structure: str
    name: str
    since: datetime
    until: datetime
    made_at: datetime
    records: int
    surveyed_share: float  # The share of the period that was analysed.
    judged_share: float
    windows: int  # Windows of traffic, summed over the nodes.
    windows_that_look_damaged: int
    nodes: list[NodeAvailability]
    modes: list[ModeSummary]
    event_count: int
    events: list[Event]  # The latest 100 shocks and gaps.
    maintenance: list[MaintenanceView]
    alarms: list[AlarmStory]


def report_of(database: Database, structure: Structure, since_ns: int, until_ns: int) -> PeriodReport:
    period = structure.id, since_ns, until_ns
    period_s, totals = (until_ns - since_ns) / SECOND_NS, database.intervals.totals(*period)
    tallies = dict.fromkeys(structure.nodes, gaps.Tally()) | gaps.tallies(database, *period)
    events = [
        (
            shock.end_ns,
            shock.node,
            f"Shock of {shock.peak_g:.3g} g on the {shock.axis} axis{', clipped' * shock.clipped}",
        )
        for shock in database.shocks(*period)
    ]
    events += [
        (gap.start_ns, gap.node, f"{gap.seconds:,.1f} s lost: {gap.cause}") for gap in gaps.missing(database, *period)
    ]
    return PeriodReport(
        structure.id,
        structure.title,
        to_datetime(since_ns),
        to_datetime(until_ns),
        to_datetime(time.time_ns()),
        totals.intervals,
        min(totals.analysed_s / period_s, 1),
        min(totals.judged_s / period_s, 1),
        totals.windows,
        totals.damaged,
        [
            NodeAvailability(node, min(tally.held_s / period_s, 1), tally.gaps, tally.lost_s, tally.misdated_s)
            for node, tally in sorted(tallies.items())
        ],
        _modes(database.intervals.summaries(*period, _MOST_INTERVALS)),
        len(events),
        [Event(to_datetime(at_ns), node, what) for at_ns, node, what in sorted(events)[-_MOST_LISTED:]],
        [*map(MaintenanceView.of, database.cases.windows(*period))],
        [
            AlarmStory(
                AlarmView.of(case, structure.title), [*map(ChangeView.of, database.cases.history(case.alarm.id))]
            )
            for case in _cases(database, *period)
        ],
    )


def page_values(database: Database, structure: Structure, since_ns: int, until_ns: int) -> dict[str, Any]:
    """The values for the template `report.html`."""
    period = structure.id, since_ns, until_ns
    figures = charts.history(database.intervals.summaries(*period, _MOST_INTERVALS), database.cases.during(*period))
    return {"report": report_of(database, structure, since_ns, until_ns), "figures": figures}


def _cases(database: Database, structure: str, since_ns: int, until_ns: int) -> list[Case]:
    """The structure's own cases, and those of the outages that darkened all structures. The newest comes first."""
    shared = [case for case in database.cases.during(CLOUD_ITSELF, since_ns, until_ns) if case.darkens_all]
    return sorted([*database.cases.during(structure, since_ns, until_ns), *shared], key=lambda c: -c.alarm.raised_ns)


def _modes(intervals: list[Summarised]) -> list[ModeSummary]:
    tracked: dict[float, list[ModePoint]] = defaultdict(list)
    for point in (point for summary, _ in intervals for point in summary.modes):
        if point.known:
            tracked[float(point.known)].append(point)
    return [
        ModeSummary(
            known_hz,
            min(point.found_hz for point in points),
            max(point.found_hz for point in points),
            statistics.median(point.found_hz / (point.expected_hz or known_hz) - 1 for point in points[-10:]),
            points[-1].band or 0,
        )
        for known_hz, points in sorted(tracked.items())
    ]
