"""The present, as the ingest thread last saw it, for the other threads to read."""

import time
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import NamedTuple

from msgspec.structs import replace

from spanward.monitor import Status
from spanward.monitor.alarms import State
from spanward.salvage import is_corruption
from spanward.settings import Structure
from spanward.wire.messages import GatewayStatus, Served
from spanward_cloud.database.inventory import Entry, Life
from spanward_cloud.lifecycle import Case, Stage

_STALE_S = 30.0


class StructureStatus(NamedTuple):
    entry: Entry
    status: Status
    cases: list[Case]  # Only the live ones.
    gateway: str | None
    running: Served | None = None  # What a gateway that is online says that it runs.
    analysed_ns: int = 0

    @property
    def model(self) -> str | None:
        """The model that its gateway runs, or else the one that it last ran."""
        return self.running.model if self.running else self.status.model

    @property
    def structure(self) -> Structure:
        return self.entry.structure

    @property
    def is_watched(self) -> bool:
        """An unknown publisher is so only while it is heard."""
        is_heard = self.status.state is not State.CANNOT_TELL
        return is_heard if self.entry.stage is Life.UNKNOWN else self.entry.stage is not Life.RETIRED

    @property
    def heard_ns(self) -> int | None:
        """The end of the structure's data, by the median of its nodes' clocks."""
        times_ns = sorted(node.heard_ns for node in self.status.nodes if node.heard_ns)
        return times_ns[len(times_ns) // 2] if times_ns else self.analysed_ns or None


@dataclass
class StatusSnapshot:
    """Values are replaced whole or by key, never changed in place, so readers need no lock."""

    cloud: str = "cloud"
    gateways: dict[str, GatewayStatus] = field(default_factory=dict)
    problems: dict[str, str] = field(default_factory=dict)
    away_since_ns: dict[str, int] = field(default_factory=dict)  # By gateway, since when it has been offline.
    refused: int = 0
    disk: str | None = None  # A warning that the disk is filling.
    corruption: Exception | None = None  # A thread has met a damaged page of the database.
    _structures: list[StructureStatus] = field(default_factory=list)
    _renewed_s: float = 0.0

    def renew(self, structures: Iterable[StructureStatus], gateways: dict[str, GatewayStatus]) -> None:
        self._structures, self.gateways = sorted(structures, key=urgency), gateways
        self._renewed_s = time.monotonic()

    @property
    def has_stalled(self) -> bool:
        return time.monotonic() - self._renewed_s >= _STALE_S

    def structures(self) -> list[StructureStatus]:
        """The structures that are watched, worst first."""
        return [current for current in self.everything() if current.is_watched]

    def everything(self) -> list[StructureStatus]:
        """Those and the others. If ingest has stalled, all but an alarm becomes `CANNOT_TELL`."""
        if not self.has_stalled:
            return self._structures
        stalled = {"state": State.CANNOT_TELL, "reason": "the cloud's ingest has stalled"}
        return [
            current
            if current.status.state is State.ALARM
            else current._replace(status=replace(current.status, **stalled))
            for current in self._structures
        ]

    def note_error(self, error: Exception) -> None:
        """Any thread tells of its errors here, so that the daemon can rebuild a damaged database."""
        if is_corruption(error):
            self.corruption = error

    def note(self, part: str, problem: str | None) -> bool:
        """Set or remove a part's problem. Returns whether the part has begun or ceased to have one."""
        had_problem = part in self.problems
        if problem:
            self.problems[part] = problem
        else:
            self.problems.pop(part, None)
        return had_problem != bool(problem)


def with_cases(status: Status, cases: list[Case]) -> Status:
    """The monitor's status, adjusted for what people have made of its alarms. That never makes it greener."""
    for case in cases:
        kind, reason = case.alarm.finding.kind, None
        if case.stage is Stage.CLEARED and case.needs_attention:
            reason = f"its {kind} alarm cleared before anyone saw it"
        elif case.is_dismissed and kind in ("structural", "tilt") and status.state is not State.CANNOT_TELL:
            reason = f"its {kind} alarm was closed as '{case.outcome}', but the change is still there"
        if reason and status.state is not State.ALARM:
            status = replace(status, state=State.WATCH, reason=reason)
    return status


def urgency(current: StructureStatus) -> tuple[object, ...]:
    """It sorts by state, and within that by the most pressing alarm and by the evidence."""
    pressing = min((case.urgency[:2] for case in current.cases), default=(True, True, True))
    return current.status.state.rank, pressing, -current.status.assessment.evidence, current.structure.title.casefold()
