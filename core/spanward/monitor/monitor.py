"""The monitor of one structure. It sends each event to the timeline where it belongs.

Events that come in their time go to the *present* timeline. An event from before the latest interval, or from the
future, goes to a second, *late* timeline. That can raise a critical alarm, but cannot clear one of the present's or
disturb its evidence. It is dropped, and its alarms cleared, once the present has moved on a day without it.

A shock that has overtaken a backlog raises an *early* alarm at once. It is weighed again in its turn, so the alarms
that remain are those of a replay.
"""

import statistics
from collections.abc import Collection, Iterable
from dataclasses import dataclass, field
from typing import NamedTuple

from msgspec.structs import replace

from spanward.model import Model
from spanward.monitor.alarms import Alarm, critical, settle
from spanward.monitor.assessment import Assessment
from spanward.monitor.assessor import Assessor
from spanward.monitor.impact import ImpactWatch
from spanward.monitor.state import MonitorState, Past
from spanward.monitor.status import Liveness, Status, status_of
from spanward.monitor.timeline import Timeline
from spanward.settings import FRESH_S
from spanward.times import DAY_NS, FOREVER_NS
from spanward.wire.messages import INTERVAL_NS, Event, IntervalResult, ShockEvent, WindowResult


class Weighed(NamedTuple):
    """What became of one event."""

    event: Event
    model: Model | None  # The one that the gateway ran.
    late: bool
    alarms: list[Alarm]  # Those that it raised, renewed or cleared.
    assessment: Assessment | None = None  # An interval has one if there is a model.
    number: int | None = None  # The monitor counts its intervals.


@dataclass
class Monitor:
    """To resume it, store each `Weighed` and the latest `state`, and give them to `restored`."""

    structure: str
    gateway: str | None = None
    present: Timeline = field(init=False)
    late: Timeline | None = None
    _intervals: int = 0
    _late_used_ns: int = 0  # The present's time when the late timeline was last used.
    _early: Alarm | None = None
    _early_impact: ImpactWatch | None = None

    def __post_init__(self) -> None:
        self.present = Timeline(self.structure)

    def state(self) -> MonitorState:
        timelines = self.present.state(), self.late.state() if self.late else None
        early = self._early, self._early_impact.state() if self._early_impact else None
        return MonitorState(2, self.structure, self.gateway, self._intervals, *timelines, self._late_used_ns, *early)

    @classmethod
    def restored(cls, state: MonitorState, past: Past) -> Monitor:
        late = Timeline.restored(state.structure, state.late, past, late=True) if state.late else None
        monitor = cls(state.structure, state.gateway, late, state.intervals, state.late_used_ns, state.early)
        monitor.present = Timeline.restored(state.structure, state.present, past, late=False)
        monitor._early_impact = ImpactWatch.restored(state.early_impact, past, False) if state.early_impact else None
        return monitor

    @classmethod
    def afresh(cls, structure: str, intervals: int, analysed_ns: int, alarms: Iterable[Alarm] = ()) -> Monitor:
        """A monitor with no evidence, in the place of one that had come so far. Its `alarms` stay until refuted."""
        monitor, by_cause = cls(structure, _intervals=intervals), {alarm.cause: alarm for alarm in alarms}
        assessor = Assessor.blaming(alarm.finding for alarm in critical(by_cause.values()))
        monitor.present = Timeline(structure, analysed_ns=analysed_ns, assessor=assessor, alarms=by_cause)
        return monitor

    @property
    def heard_ns(self) -> dict[str, int]:
        """The end of each node's latest data. The caller keeps it up to date."""
        return self.present.roster.heard_ns

    def use(self, model: Model | None) -> None:
        """Note the model that the gateway runs, before any event of it has come."""
        self.present.use(model)

    def is_late(self, event: Event, latest_ns: int = FOREVER_NS) -> bool:
        """Whether the event is from before the latest interval, or from after `latest_ns`."""
        present = self.present
        if event.end_ns > latest_ns or present.analysed_ns > latest_ns:  # A wrong date must not hold up the right one.
            return event.end_ns > latest_ns
        if isinstance(event, IntervalResult):
            return event.end_ns <= present.analysed_ns and not present.is_fuller(event)
        is_known = isinstance(event, ShockEvent) and present.impact.has_felt(event)
        return event.end_ns <= present.analysed_ns - INTERVAL_NS and not is_known

    def weigh(
        self, event: Event, model: Model | None, node_model: Model | None = None, latest_ns: int = FOREVER_NS
    ) -> Weighed:
        """Take in an event from a gateway that runs `model`.

        A node that judges for itself may run another, its `node_model`. No true event ends after `latest_ns`.
        """
        weighed = Weighed(event, model, self.is_late(event, latest_ns), [])
        if isinstance(event, IntervalResult) or event.node not in self.present.roster.retired:
            weighed = self._weigh_in_its_timeline(weighed, node_model or model)
        return weighed._replace(alarms=[*weighed.alarms, *self._end_late_timeline(), *self._end_early_alarm(event)])

    def warn(self, shock: ShockEvent) -> list[Alarm]:
        """Raise the alarm of a shock at once, though the events before it have not come. Weigh it in its turn too."""
        if shock.node in self.present.roster.retired or self.present.impact.covers(shock):
            return []
        watch = self._early_impact or ImpactWatch()
        watch.feel(shock, self.present.fault_of(shock.node))
        if watch.finding and (alarm := settle(self._early, watch.finding, self.structure, "impact", shock.end_ns)):
            self._early, self._early_impact = alarm, watch
            return [alarm]
        return []

    def open_alarms(self) -> list[Alarm]:
        late = critical(self.late.alarms.values()) if self.late else []
        return [*self.present.alarms.values(), *late, *([self._early] if self._early else [])]

    def pause_s(self, node: str) -> float:
        return self.present.pause_s(node)

    def status(
        self,
        silent: Collection[str] = (),
        dismissed: Collection[str] = (),
        now_ns: int | None = None,
        fresh_s: float = FRESH_S,
        outage: str | None = None,
    ) -> Status:
        """`dismissed` names the alarms that people have closed. For the rest see `Liveness`.

        Without `now_ns`, as in a replay, the present is where most nodes' data ends.
        """
        now_ns = now_ns or statistics.median_low(self.heard_ns.values() or [self.present.analysed_ns])
        return status_of(self.present, self.open_alarms(), Liveness(now_ns, fresh_s, silent, outage), dismissed)

    def _weigh_in_its_timeline(self, weighed: Weighed, judging_model: Model | None) -> Weighed:
        timeline, event, model = self.present, weighed.event, weighed.model
        if weighed.late:
            timeline = self.late = self.late or Timeline(self.structure)
            self._late_used_ns = self.present.analysed_ns
            if isinstance(event, IntervalResult):
                self.present.note_late(event)
        timeline.use(model)
        alarms = []
        if isinstance(event, WindowResult):
            timeline.take_window(event, judging_model, self._intervals + 1)
        elif isinstance(event, ShockEvent):
            alarms = timeline.take_shock(event, self.present.fault_of(event.node))
        elif isinstance(event, IntervalResult):
            self._intervals += 1
            alarms = timeline.take_interval(event, model, self._intervals)
            weighed = weighed._replace(
                assessment=timeline.assessor.assessment if model else None, number=self._intervals
            )
        return weighed._replace(alarms=critical(alarms) if weighed.late else alarms)

    def _end_late_timeline(self) -> list[Alarm]:
        if self.late is None or self.present.analysed_ns - self._late_used_ns <= DAY_NS:
            return []
        late, self.late = self.late, None
        return [
            replace(alarm, cleared_ns=max(late.analysed_ns, alarm.raised_ns))
            for alarm in critical(late.alarms.values())
        ]

    def _end_early_alarm(self, event: Event) -> list[Alarm]:
        """When its shock comes in its turn, the early alarm is cleared if an earlier alarm covers it."""
        if not (self._early and isinstance(event, ShockEvent) and event.end_ns == self._early.raised_ns):
            return []
        early, self._early, self._early_impact = self._early, None, None
        return (
            []
            if any(alarm.id == early.id for alarm in self.open_alarms())
            else [replace(early, cleared_ns=event.end_ns)]
        )
