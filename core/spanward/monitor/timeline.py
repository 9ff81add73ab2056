"""One structure's events in order of time: its sensors, its impacts and its indicators, and the alarms that follow."""

from collections.abc import Collection
from dataclasses import dataclass, field

from msgspec.structs import replace

from spanward.indicators.baseline import Baseline
from spanward.model import Model
from spanward.monitor.alarms import Alarm, Finding, settle
from spanward.monitor.assessor import Assessor
from spanward.monitor.impact import ImpactWatch
from spanward.monitor.roster import Roster
from spanward.monitor.sensors import SensorWatch
from spanward.monitor.state import Past, TimelineState
from spanward.wire.messages import INTERVAL_NS, IntervalResult, ShockEvent, WindowResult


@dataclass
class Timeline:
    """Each cause has a finding or none. As that comes, changes or goes, its alarm is raised, renewed or cleared."""

    structure: str
    model: str | None = None
    lineage: str | None = None
    analysed_ns: int = 0  # The end of the latest interval.
    roster: Roster = field(default_factory=Roster)
    foreign_models: dict[str, str] = field(default_factory=dict)  # By node, a model whose verdicts cannot count.
    sensors: dict[str, SensorWatch] = field(default_factory=dict)
    impact: ImpactWatch = field(default_factory=ImpactWatch)
    assessor: Assessor = field(default_factory=Assessor)
    alarms: dict[str, Alarm] = field(default_factory=dict)  # The open ones, by cause.
    baseline: Baseline | None = None  # That of the model.

    def state(self) -> TimelineState:
        return TimelineState(
            model=self.model,
            lineage=self.lineage,
            analysed_ns=self.analysed_ns,
            heard_ns=dict(self.roster.heard_ns),
            foreign_models=dict(self.foreign_models),
            sensors={node: sensor.state() for node, sensor in self.sensors.items()},
            impact=self.impact.state(),
            assessor=self.assessor.state(),
            alarms=[*self.alarms.values()],
        )

    @classmethod
    def restored(cls, structure: str, state: TimelineState, past: Past, late: bool) -> Timeline:
        model = past.model(state.model) if state.model else None
        return cls(
            structure,
            state.model,
            state.lineage,
            state.analysed_ns,
            Roster(dict(state.heard_ns)),
            dict(state.foreign_models),
            {node: SensorWatch.restored(sensor) for node, sensor in state.sensors.items()},
            ImpactWatch.restored(state.impact, past, late),
            Assessor.restored(state.assessor, past, late),
            {alarm.cause: alarm for alarm in state.alarms},
            model.baseline if model else None,
        )

    def use(self, model: Model | None) -> None:
        """Evidence is measured from a baseline, so under another it starts afresh. Open alarms stay until refuted."""
        if (model and model.lineage) != self.lineage:
            self.assessor = self.assessor.afresh()
        self.model, self.lineage = (model.id, model.lineage) if model else (None, None)
        self.baseline = model.baseline if model else None

    def pause_s(self, node: str) -> float:
        """The time from one record to the next, if the node is duty-cycled."""
        return max(self.roster.planned_s, self.sensors[node].pause_s if node in self.sensors else 0.0)

    def fault_of(self, node: str) -> str | None:
        """The kind of the node's sensor alarm."""
        return finding.key if node in self.sensors and (finding := self.sensors[node].finding) else None

    def take_window(self, window: WindowResult, model: Model | None, next_number: int) -> None:
        """A verdict counts if `model` gave it, and has the present baseline."""
        if window.verdict and model and (model.id, model.lineage) == (window.verdict.model, self.lineage):
            self.assessor.hold(window, window.verdict, model, next_number)
            self.foreign_models.pop(window.node, None)
        elif window.verdict and window.node in self.roster.heard_ns:
            self.foreign_models[window.node] = window.verdict.model

    def take_shock(self, shock: ShockEvent, fault: str | None) -> list[Alarm]:
        self.impact.feel(shock, fault)
        return self._settle({"impact": self.impact.finding}, shock.end_ns)

    def take_interval(self, interval: IntervalResult, model: Model | None, number: int) -> list[Alarm]:
        self.analysed_ns = interval.end_ns
        if retired := self.roster.retired:
            interval = replace(interval, nodes=tuple(health for health in interval.nodes if health.node not in retired))
        interval = self.assessor.vet(interval, model.baseline) if model else interval
        self._watch_sensors(interval)
        self.impact.take(interval)
        findings: dict[str, Finding | None] = {
            "impact": self.impact.finding,
            "thermometers": self.assessor.thermometers.finding,
        }
        if model:
            findings |= self._forget(self._taken_away(model))
            left_out = {node for node in self.sensors if self.fault_of(node)}
            findings.update(self.assessor.assess(number, interval, model.baseline, left_out).items())
            for node in interval.healthy_nodes() - left_out if self.assessor.assessment.has_judged else ():
                self.sensors[node].judged_ns = interval.end_ns
        findings |= {f"sensor-{node}": sensor.finding for node, sensor in self.sensors.items()}
        return self._settle(findings, interval.end_ns)

    def is_fuller(self, interval: IntervalResult) -> bool:
        """Whether the interval has the time of the latest, and other and more nodes. That one came too soon."""
        latest = {
            node for node, sensor in self.sensors.items() if sensor.seen_ns > self.analysed_ns - 1.1 * INTERVAL_NS
        }
        nodes = {health.node for health in interval.nodes}
        return self.analysed_ns - interval.end_ns < INTERVAL_NS and len(nodes - latest) > len(latest) > 0

    def note_late(self, interval: IntervalResult) -> None:
        """A node whose records come too late to count is not silent."""
        for health in interval.nodes:
            sensor = self.sensors.get(health.node)
            if sensor and sensor.seen_ns < interval.start_ns <= self.analysed_ns:
                sensor.see(interval.start_ns)

    def retire(self, nodes: Collection[str], time_ns: int) -> list[Alarm]:
        """Stop watching these nodes, and no others. Returns their alarms, cleared."""
        self.roster.retired = nodes
        return self._settle(self._forget(nodes), time_ns)

    def _watch_sensors(self, interval: IntervalResult) -> None:
        faults = {health.node: health.fault for health in interval.nodes}
        # Where nodes record in turn, no other comes round twice before a healthy one is back.
        round_ns = max((self.sensors[node].seen_ns for node in faults if node in self.sensors), default=0)
        commissioned = {*(self.baseline.nodes if self.baseline else ())} - {*self.roster.retired}
        for node in sorted({*self.sensors, *faults, *commissioned}):
            sensor = self.sensors.setdefault(node, SensorWatch(interval.start_ns))
            if node in faults:
                sensor.take(node, faults[node], interval.start_ns)
                self.roster.unanalysed_s.pop(node, None)
            elif round_ns > sensor.seen_ns:
                sensor.miss(node, interval.start_ns, self.roster.planned_s)

    def _taken_away(self, model: Model) -> list[str]:
        """A node that fell silent before the commissioning data began has been taken away on purpose."""
        from_ns = model.description.provenance.healthy.start_ns
        return [
            node
            for node, sensor in self.sensors.items()
            if sensor.is_silent and node not in model.baseline.nodes and sensor.seen_ns < from_ns
        ]

    def _forget(self, nodes: Collection[str]) -> dict[str, Finding | None]:
        for node in nodes:
            for by_node in (self.sensors, self.roster.heard_ns, self.foreign_models):
                by_node.pop(node, None)
        return {f"sensor-{node}": None for node in nodes}

    def _settle(self, findings: dict[str, Finding | None], time_ns: int) -> list[Alarm]:
        changed = []
        for cause, finding in findings.items():
            if alarm := settle(self.alarms.get(cause), finding, self.structure, cause, time_ns):
                changed.append(alarm)
                self.alarms[cause] = alarm
                if alarm.cleared_ns is not None:
                    del self.alarms[cause]
        return changed
