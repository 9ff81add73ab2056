"""The owner's report of one structure, and that of the fleet. Every figure is of all the period's data."""

import statistics
import time
from dataclasses import dataclass
from datetime import datetime
from typing import Any

from spanward.indicators import TILT
from spanward.model import Model
from spanward.monitor.alarms import State
from spanward.names import by_length
from spanward.reports.zones import figure_in_zone
from spanward.times import DAY_NS, SECOND_NS, Period, readable_duration, to_datetime
from spanward_cloud.archive import gaps
from spanward_cloud.console import charts
from spanward_cloud.console.availability import Plan
from spanward_cloud.console.conclusions import conclude
from spanward_cloud.console.drawing import spans_of
from spanward_cloud.console.views import AlarmStory, MaintenanceView, moment
from spanward_cloud.database import figures
from spanward_cloud.database.database import Database
from spanward_cloud.database.figures import Extent, Extents
from spanward_cloud.database.intervals import ModePoint
from spanward_cloud.database.remarks import Remark
from spanward_cloud.lifecycle import CLOUD_ITSELF, Case
from spanward_cloud.status.snapshot import StructureStatus

_MOST_LISTED = 100
_LATEST, _LATEST_WITHIN = 3, 12  # A mode's latest change is the median of so many, among so many of the last records.


@dataclass
class NodeAvailability:
    node: str
    raw_share: float  # The share of the period whose raw data the cloud holds.
    gaps: int
    lost_s: float
    misdated_s: float
    planned_share: float  # The share of what it was meant to record.


@dataclass
class Range:
    """A series over the period."""

    records: int
    mean: float
    lowest: float
    lowest_at: datetime
    highest: float
    highest_at: datetime

    @classmethod
    def of(cls, each: Extent) -> Range:
        return cls(each.count, each.mean, each.low, to_datetime(each.low_ns), each.high, to_datetime(each.high_ns))


@dataclass
class ModeSummary:
    baseline_hz: float
    lowest_hz: float
    highest_hz: float
    latest_change: float | None  # After temperature. None means that the period's last records did not show it.
    band: float | None  # The share either side within which one healthy interval stays.
    latest_at: datetime | None
    mode: str
    title: str
    frequency_hz: Range
    damping_ratio: Range | None

    @property
    def is_outside(self) -> bool:
        return abs(self.latest_change or 0) > (self.band or 0)


@dataclass
class Event:
    at: datetime
    node: str
    what: str


@dataclass
class RemarkView:
    since: datetime
    until: datetime
    at: datetime
    who: str
    name: str
    text: str

    @classmethod
    def of(cls, each: Remark) -> RemarkView:
        since, until, at = map(to_datetime, each[:3])
        return cls(since, until, at, each.who, each.name, each.text)


@dataclass
class Overview:
    """One structure's line in the fleet's report, and the head of its own."""

    structure: str
    name: str
    since: datetime
    until: datetime  # It is never in the future.
    made_at: datetime
    timezone: str
    state: State  # At `made_at`, as are the next two.
    reason: str
    heard_at: datetime | None
    conclusion: str
    action: str
    plan: Plan
    records: int
    surveyed_share: float  # The share of the period that was analysed.
    judged_share: float
    availability: float  # The share of the planned time that was analysed.
    judged_availability: float
    windows: int  # Windows of traffic, summed over the nodes.
    windows_that_look_damaged: int
    alarm_count: int
    critical_count: int  # Those about the structure itself.


@dataclass
class PeriodReport(Overview):
    nodes: list[NodeAvailability]
    modes: list[ModeSummary]
    tilts_deg: dict[str, Range]  # By channel.
    event_count: int
    events: list[Event]  # The latest 100 shocks and gaps.
    maintenance: list[MaintenanceView]
    alarms: list[AlarmStory]
    remarks: list[RemarkView]


def data_end_ns(database: Database, current: StructureStatus) -> int:
    now_ns = time.time_ns()
    analysed_ns = database.intervals.latest_ns(current.structure.id, now_ns + DAY_NS) or 0
    return max(analysed_ns, min(current.heard_ns or 0, now_ns)) or now_ns


def default_period(database: Database, current: StructureStatus, days: float = 30) -> Period:
    """The last days of the data. It runs on to the present, or it would leave out an outage."""
    now_ns = time.time_ns()
    return max(min(now_ns, data_end_ns(database, current)) - round(days * DAY_NS), 0), now_ns


def overview_of(database: Database, current: StructureStatus, since_ns: int, until_ns: int) -> Overview:
    structure, now_ns = current.structure, time.time_ns()
    cases, until_ns = _cases(database, structure.id, since_ns, until_ns), _not_in_future(since_ns, until_ns)
    period = structure.id, since_ns, until_ns
    period_s, totals = (until_ns - since_ns) / SECOND_NS, database.intervals.totals(*period)
    plan, covered_s = Plan.of(database, current.entry, until_ns), database.intervals.covered_s(*period)
    analysed, judged = (plan.share(seconds, period_s) for seconds in covered_s)
    return Overview(
        structure.id,
        structure.title,
        to_datetime(since_ns),
        to_datetime(until_ns),
        to_datetime(now_ns),
        structure.timezone,
        current.status.state,
        current.entry.with_names(current.status.reason),
        moment(current.heard_ns),
        *conclude(current, cases, judged),
        plan,
        totals.intervals,
        covered_s[0] / period_s,
        covered_s[1] / period_s,
        analysed,
        judged,
        totals.windows,
        totals.damaged,
        len(cases),
        sum(case.alarm.is_critical for case in cases),
    )


def report_of(
    database: Database, current: StructureStatus, since_ns: int, until_ns: int, days: list[Extents] | None = None
) -> PeriodReport:
    """The caller may already have the extents of the period's `days`."""
    overview, entry = overview_of(database, current, since_ns, until_ns), current.entry
    remarks = database.remarks.during(entry.structure.id, since_ns, until_ns)
    period = entry.structure.id, since_ns, _not_in_future(since_ns, until_ns)
    period_s, days = (period[2] - since_ns) / SECOND_NS, days or database.figures.by_day(*period)
    missing, cases = gaps.missing(database, *period), _cases(database, entry.structure.id, since_ns, until_ns)
    tallies = dict.fromkeys(entry.structure.nodes, gaps.Tally()) | gaps.tallies(database, *period, missing)
    events = [
        (s.end_ns, s.node, f"Shock of {s.peak_g:.3g} g on the {s.axis} axis{', clipped' * s.clipped}")
        for s in database.shocks(*period)
    ]
    events += [(gap.start_ns, gap.node, f"{readable_duration(gap.seconds)} lost: {gap.cause}") for gap in missing]
    return PeriodReport(
        **vars(overview),
        nodes=[
            NodeAvailability(
                node,
                min(tally.held_s / period_s, 1),
                tally.gaps,
                tally.lost_s,
                tally.misdated_s,
                overview.plan.share(tally.held_s, period_s, entry.nodes[node].pause_s if node in entry.nodes else 0),
            )
            for node, tally in sorted(tallies.items(), key=lambda item: by_length(item[0]))
        ],
        modes=_modes(database, period, days),
        tilts_deg={channel: Range.of(extent) for channel, extent in sorted(figures.joined(days, TILT.name).items())},
        event_count=len(events),
        events=[Event(to_datetime(at_ns), node, what) for at_ns, node, what in sorted(events)[-_MOST_LISTED:]],
        maintenance=[*map(MaintenanceView.of, database.cases.windows(*period))],
        alarms=[AlarmStory.of(case, database.cases.history(case.alarm.id), entry) for case in cases],
        remarks=[*map(RemarkView.of, remarks)],
    )


def page_values(database: Database, current: StructureStatus, model: Model | None, period_ns: Period) -> dict[str, Any]:
    """The values for the template `report.html`."""
    structure = current.structure
    days = database.figures.by_day(structure.id, period_ns[0], _not_in_future(*period_ns))
    drawn = charts.History.of(database, structure.id, period_ns, database.cases.during(structure.id, *period_ns), days)
    return {
        "report": report_of(database, current, *period_ns, days),
        "spans": spans_of(current, model),
        "figures": {name: figure_in_zone(chart, structure.timezone) for name, chart in charts.history(drawn).items()},
    }


def _not_in_future(since_ns: int, until_ns: int) -> int:
    return min(until_ns, max(time.time_ns(), since_ns + 1))


def _cases(database: Database, structure: str, since_ns: int, until_ns: int) -> list[Case]:
    """The structure's own cases, and those of the outages that darkened all structures. Critical ones come first."""
    shared = [case for case in database.cases.during(CLOUD_ITSELF, since_ns, until_ns) if case.darkens_all]
    cases = [*database.cases.during(structure, since_ns, until_ns), *shared]
    return sorted(cases, key=lambda case: (not case.alarm.is_critical, -case.alarm.raised_ns))


def _modes(database: Database, period: tuple[str, int, int], days: list[Extents]) -> list[ModeSummary]:
    structure, since_ns, until_ns = period
    latest: dict[str | None, list[tuple[int, ModePoint]]] = {}
    if rows := database.intervals.latest(structure, until_ns, _LATEST_WITHIN):
        for summary, _ in database.intervals.every_summary(structure, max(rows[0].end_ns - 1, since_ns), until_ns):
            for point in summary.modes:
                latest.setdefault(point.known, []).append((summary.end_ns, point))
    damping, modes = figures.joined(days, figures.DAMPING), []
    for name, extent in figures.joined(days, figures.FREQUENCY).items():
        points = latest.get(name, [])[-_LATEST:]
        changes = [point.found_hz / point.expected_hz - 1 for _, point in points if point.expected_hz]
        change, band, at_ns = (
            (statistics.median(changes), points[-1][1].band, points[-1][0]) if changes else (None, None, None)
        )
        baseline_hz, title = float(name.split()[-1]), charts.mode_title(name)
        ranges = Range.of(extent), Range.of(damping[name]) if name in damping else None
        modes.append(
            ModeSummary(baseline_hz, extent.low, extent.high, change, band, moment(at_ns), name, title, *ranges)
        )
    return sorted(modes, key=lambda mode: (by_length(mode.mode.rpartition(" ")[0]), mode.baseline_hz))
