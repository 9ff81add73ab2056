"""What a `Monitor` needs to carry on after a restart, beside what is already stored of its past.

Its size depends on the number of nodes, and not on the length of the history. Evidence is not part of it: that is
rebuilt from the indicators' observations, which are appended as rows.
"""

from collections.abc import Iterable
from typing import Literal, Protocol

import msgspec

from spanward.model import Model
from spanward.monitor.alarms import Alarm, Finding
from spanward.monitor.assessment import Indication
from spanward.stored import Stored
from spanward.wire.messages import Fault, IntervalResult, ShockEvent


class Past(Protocol):
    """What is stored of one structure. `late` chooses the data that came out of its time, or the rest."""

    def indications(self, late: bool, from_number: int) -> Iterable[tuple[int, str, Indication]]:
        """Each with the number of its interval and the name of its indicator, oldest first."""

    def interval(self, late: bool, end_ns: int) -> IntervalResult | None: ...

    def model(self, model_id: str) -> Model | None: ...


class SensorState(Stored, frozen=True):
    seen_ns: int
    spacing_ns: int
    recent: list[tuple[int, Fault | None]]
    finding: Finding | None
    judged_ns: int
    pauses_ns: list[int]
    resumed_ns: int


class ImpactState(Stored, frozen=True):
    before_ns: list[int]  # The ends of the intervals whose modes are compared.
    after_ns: list[int]
    first_ns: int | None
    times_ns: list[int]
    impacts: int
    hardest: list[ShockEvent]
    suspects: dict[str, str]
    calls: int
    called_ns: int
    called_g: float


class ScoresState(Stored, frozen=True):
    model: str
    from_number: int
    waiting: list[tuple[int, float, bool, float]]  # Each window's end, score, whether it looks unfamiliar, and RMS.


class ThermometerState(Stored, frozen=True):
    steady: dict[str, tuple[float, int]] = msgspec.field(
        default_factory=dict
    )  # By node, its latest reading and since when it has read just that.
    latest: tuple[int, float] | None = None  # The time and the median of the latest readings.
    step_k: float = 0.0  # A step of all thermometers, which may be a fault.
    step_ns: int = 0
    followed: float = 0.0  # The share of that step which it has followed.
    doubted: int = 0  # It counts up with each record that has a bad thermometer, and down with each other.
    finding: Finding | None = None


class Blame(Stored, frozen=True):
    """What raised an open alarm. After a change of baseline, that is no longer known."""

    since_ns: int
    indicator: str | None
    series: str | None


class AssessorState(Stored, frozen=True):
    thermal: tuple[int, float, float, float, float] | None  # Time, air, lagged and deck temperature, and uncertainty.
    scores: dict[str, ScoresState]  # By node.
    blames: dict[str, Blame]  # By the kind of alarm.
    history_from: dict[str, int]  # By indicator, the number of its oldest observation that still counts.
    thermometers: ThermometerState
    number: int | None  # This and what follows are of the latest assessment.
    time_ns: int
    doubt: str | None
    warning: str | None


class TimelineState(Stored, frozen=True):
    model: str | None
    lineage: str | None
    analysed_ns: int
    heard_ns: dict[str, int]
    foreign_models: dict[str, str]
    sensors: dict[str, SensorState]
    impact: ImpactState
    assessor: AssessorState
    alarms: list[Alarm]


class MonitorState(Stored, frozen=True):
    version: Literal[2]
    structure: str
    gateway: str | None
    intervals: int
    present: TimelineState
    late: TimelineState | None
    late_used_ns: int
    early: Alarm | None
    early_impact: ImpactState | None
