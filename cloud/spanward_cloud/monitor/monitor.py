"""The four watches of a structure, the alarms that follow from their findings, and its state."""

from collections.abc import Collection

import msgspec
from msgspec.structs import replace

from spanward.detect.model import Description, Model
from spanward.wire.messages import Event, Jolt, Result, Survey
from spanward_cloud.alarms import Alarm, Finding, State
from spanward_cloud.monitor.impact import ImpactWatch
from spanward_cloud.monitor.sensors import SensorWatch
from spanward_cloud.monitor.structural import EVIDENCE_LASTS_NS, WATCH_FROM, Assessment, StructuralWatch
from spanward_cloud.monitor.tilt import TiltWatch


class NodeStatus(msgspec.Struct, frozen=True):
    node: str
    sound: bool
    condition: str
    evidence: float | None  # the LSNN's
    heard_ns: int | None


class Status(msgspec.Struct, frozen=True):
    structure: str
    state: State
    reason: str
    model: str | None
    assessment: Assessment
    alarms: list[Alarm]  # those that are open
    nodes: list[NodeStatus]


class Monitor(msgspec.Struct):
    """All of its state is in its fields, so storing it is enough to resume."""

    structure: str
    model: str | None = None
    heard_ns: dict[str, int] = {}  # by node, the end of its latest data
    sensors: dict[str, SensorWatch] = {}
    structural: StructuralWatch = msgspec.field(default_factory=StructuralWatch)
    impact: ImpactWatch = msgspec.field(default_factory=ImpactWatch)
    tilt: TiltWatch = msgspec.field(default_factory=TiltWatch)
    alarms: dict[str, Alarm] = {}  # those that are open, by cause

    def use(self, model: str | None) -> None:
        """Evidence is measured from one model's baseline, so it starts afresh. Open alarms stay until refuted."""
        if model != self.model:
            self.model = model
            self.structural = StructuralWatch(finding=self.structural.finding)
            self.tilt = TiltWatch(finding=self.tilt.finding)

    def weigh(self, event: Event, model: Model | None) -> list[Alarm]:
        """Take in an event of a gateway that runs `model`. Returns the alarms that it raises, changes or clears."""
        self.use(model.id if model else None)
        match event:
            case Result():
                if event.verdict and event.verdict.model == self.model:
                    self.structural.hold(event)
                return []
            case Jolt():
                if not (event.node in self.sensors and self.sensors[event.node].finding):
                    self.impact.jolt(event)
            case Survey():
                self._take(event, model.description if model else None)
        findings: dict[str, Finding | None] = dict.fromkeys(self.alarms)
        findings |= {"impact": self.impact.finding, "structural": self.structural.finding, "tilt": self.tilt.finding}
        findings |= {f"sensor-{node}": sensor.finding for node, sensor in self.sensors.items()}
        return [alarm for cause, found in findings.items() if (alarm := self._settle(cause, found, event.end_ns))]

    def _take(self, survey: Survey, described: Description | None) -> None:
        healths = {health.node: health for health in survey.nodes}
        for node in sorted({*self.sensors, *healths, *(described.nodes if described else ())}):
            self.sensors.setdefault(node, SensorWatch(survey.start_ns)).take(node, healths.get(node), survey)
        self.impact.take(survey)
        if described:
            self._retire(described)
            self.structural.take(survey, described, {node for node, sensor in self.sensors.items() if sensor.finding})
            self.tilt.take(survey, described.nodes)

    def _retire(self, described: Description) -> None:
        """A node that fell silent before the commissioning data began has been taken away on purpose."""
        for node, sensor in list(self.sensors.items()):
            gone = sensor.finding and sensor.finding.gist == "silent" and node not in described.nodes
            if gone and sensor.surveyed_ns < described.provenance.healthy.start_ns:
                del self.sensors[node]
                self.heard_ns.pop(node, None)

    def _settle(self, cause: str, finding: Finding | None, time_ns: int) -> Alarm | None:
        alarm = self.alarms.get(cause)
        if finding is None:
            return replace(self.alarms.pop(cause), cleared_ns=time_ns) if alarm else None
        if alarm and alarm.finding.gist == finding.gist:
            return None
        self.alarms[cause] = Alarm(self.structure, cause, alarm.raised_ns if alarm else time_ns, finding)
        return self.alarms[cause]

    def pause_s(self, node: str) -> float:
        """How long a duty-cycled node may be silent before its data is overdue."""
        return self.sensors[node].pause_s if node in self.sensors else 0.0

    def status(self, silent: Collection[str] = ()) -> Status:
        """`silent` names the nodes from which data is overdue, which only a wall clock can tell."""
        nodes = [self._node_status(node, node in silent) for node in sorted({*self.heard_ns, *self.sensors, *silent})]
        assessment = self.structural.assessment
        grave = [alarm for alarm in self.alarms.values() if alarm.finding.kind != "sensor"]
        sound = sum(node.sound for node in nodes)
        ages_ns = [abs(node.heard_ns - assessment.time_ns) for node in nodes if node.sound and node.heard_ns]
        if grave:
            state, reason = State.ALARM, grave[0].finding.message
        elif all(node.node in silent for node in nodes):
            state, reason = State.CANNOT_TELL, "no data"
        elif not sound:
            state, reason = State.CANNOT_TELL, "faulty sensors"
        elif self.model is None:
            state, reason = State.LEARNING, "no model yet; sensors and impacts are watched"
        elif assessment.doubt:
            state, reason = State.CANNOT_TELL, assessment.doubt
        elif ages_ns and min(ages_ns) > EVIDENCE_LASTS_NS:
            state, reason = State.CANNOT_TELL, "no full record yet since the data resumed"
        elif assessment.evidence >= WATCH_FROM:
            state, reason = State.WATCH, "evidence of a change is building"
        elif oddity := self.structural.modal.oddity:
            state, reason = State.WATCH, oddity
        else:
            state, reason = State.NO_CHANGE, "it vibrates as it did when it was commissioned"
        if 0 < sound < len(nodes) and not grave:
            reason += f"; {len(nodes) - sound} of {len(nodes)} nodes are left out"
        return Status(self.structure, state, reason, self.model, assessment, list(self.alarms.values()), nodes)

    def _node_status(self, node: str, silent: bool) -> NodeStatus:
        sensor, network = self.sensors.get(node), self.structural.networks.get(node)
        trouble: str | None
        if silent:
            trouble = "no data"
        elif sensor and sensor.fault:
            trouble = sensor.fault.detail
        else:
            trouble = f"was {sensor.finding.gist}; waiting for clean records" if sensor and sensor.finding else None
        evidence = network.evidence if network else None
        return NodeStatus(node, trouble is None, trouble or "working", evidence, self.heard_ns.get(node))
