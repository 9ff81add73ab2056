"""An alarm, and the states that a structure or node can be in."""

from collections.abc import Iterable
from enum import StrEnum
from typing import Literal

import msgspec
from msgspec.structs import replace

from spanward.times import SECOND_NS, iso

Kind = Literal["structural", "sensor", "impact", "tilt", "link", "status"]

WORSE_BY = 1.5  # A finding that has grown by this factor is news.
_EVIDENCE_S = {"impact": (60, 120), "structural": (1200, 600)}  # Before and after it is raised.


class State(StrEnum):
    """The worst comes first. None of them means "safe"."""

    ALARM = "alarm"
    WATCH = "watch"
    CANNOT_TELL = "cannot tell"
    LEARNING = "learning"
    NO_CHANGE = "no change detected"

    @property
    def rank(self) -> int:
        return list(State).index(self)


class Finding(msgspec.Struct, frozen=True):
    """What is wrong at present. An alarm lasts as long as its finding does."""

    kind: Kind
    nodes: tuple[str, ...]  # The most implicated comes first.
    message: str
    since_ns: int  # When it seems to have begun.
    # The alarm is told again only when this deduplication key changes, or its size has grown.
    key: str = msgspec.field(default="", name="gist")
    size: float = 1.0  # Only its growth counts, so each kind has a scale of its own.
    span: int | None = None  # The number of the first node's span, if the model knows the geometry.
    evidence: float | None = None  # The highest of its indicators, if it rests on any.


class Alarm(msgspec.Struct, frozen=True):
    """Its times are those of the data, not of the wall clock."""

    structure: str
    cause: str  # Each cause has one alarm. It is the kind, and for a sensor the node too.
    raised_ns: int
    finding: Finding
    cleared_ns: int | None = None
    renewed_ns: int | None = None  # When its finding last changed.

    @property
    def id(self) -> str:
        """It is the same whenever the same data is judged, so a repeat changes nothing."""
        return f"{self.structure}-{self.cause}-{self.raised_ns // 1_000_000}"

    @property
    def stated_ns(self) -> int:
        """The time of which its finding speaks."""
        return self.renewed_ns or self.raised_ns

    @property
    def is_critical(self) -> bool:
        """Whether it is about the structure itself."""
        return self.finding.kind not in ("sensor", "link", "status")

    def evidence_ns(self, raised_ns: int) -> tuple[int, int]:
        """The period whose raw data shows why it was raised, or raised anew, at that time."""
        before_s, after_s = _EVIDENCE_S.get(self.finding.kind, (600, 0))
        return raised_ns - before_s * SECOND_NS, raised_ns + after_s * SECOND_NS

    def public(self) -> dict[str, object]:
        """The alarm as commands give it."""
        return {
            "id": self.id,
            "kind": self.finding.kind,
            "since": iso(self.finding.since_ns),
            "raised_at": iso(self.raised_ns),
            "cleared_at": None if self.cleared_ns is None else iso(self.cleared_ns),
            "nodes": list(self.finding.nodes),
            "span": self.finding.span,
            "message": self.finding.message,
        }


def settle(alarm: Alarm | None, finding: Finding | None, structure: str, cause: str, time_ns: int) -> Alarm | None:
    """Raise, renew or clear the alarm of one cause, given its open `alarm` and present `finding`. None is no news."""
    if finding is None:
        return replace(alarm, cleared_ns=time_ns) if alarm else None
    if alarm is None:
        return Alarm(structure, cause, time_ns, finding)
    is_news = finding.key != alarm.finding.key or finding.size > WORSE_BY**0.5 * alarm.finding.size
    return replace(alarm, finding=finding, renewed_ns=time_ns) if is_news else None


def critical(alarms: Iterable[Alarm]) -> list[Alarm]:
    return [alarm for alarm in alarms if alarm.is_critical]
