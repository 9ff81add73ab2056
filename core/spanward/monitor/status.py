"""The state of a structure and of its nodes, with the reason in words."""

from collections.abc import Collection
from typing import NamedTuple

import msgspec

from spanward.indicators import LSNN
from spanward.monitor.alarms import Alarm, State, critical
from spanward.monitor.assessment import TOO_FEW, WATCH_FROM, Assessment
from spanward.monitor.timeline import Timeline
from spanward.times import DATED_FROM_NS, SECOND_NS, readable
from spanward.words import counted, listed

NO_DATA = "no data"
AHEAD_NS = 900 * SECOND_NS  # Data that is stamped further ahead than this has a wrong clock.
_LONGEST_UNANALYSED_S = 4200.0  # A gateway holds at most an hour of a node.
_MOST_NAMED = 3


class NodeStatus(msgspec.Struct, frozen=True):
    node: str
    healthy: bool
    condition: str
    evidence: float | None  # The LSNN's evidence at this node.
    heard_ns: int | None


class Status(msgspec.Struct, frozen=True):
    structure: str
    state: State
    reason: str
    model: str | None
    assessment: Assessment
    alarms: list[Alarm]  # The open ones.
    nodes: list[NodeStatus]


class Liveness(NamedTuple):
    """What only a wall clock can tell."""

    now_ns: int
    fresh_s: float  # A node's data counts for this long after it was recorded, beyond the node's duty cycle.
    silent: Collection[str]  # The nodes from which data is overdue.
    outage: str | None  # Why no data can come, if that is so.


def status_of(timeline: Timeline, alarms: list[Alarm], liveness: Liveness, dismissed: Collection[str]) -> Status:
    names = sorted({*timeline.roster.heard_ns, *timeline.sensors, *liveness.silent})
    nodes = [_node_status(timeline, node, liveness) for node in names]
    healthy = [node.node for node in nodes if node.healthy]
    if standing := [alarm for alarm in critical(alarms) if alarm.id not in dismissed]:
        state, reason = State.ALARM, standing[0].finding.message
    else:
        state, reason = _blindness(nodes, liveness) or _verdict(timeline, healthy, liveness)
        if 0 < len(healthy) < len(nodes):
            reason += f"; {len(nodes) - len(healthy)} of {len(nodes)} nodes are left out"
    return Status(timeline.structure, state, reason, timeline.model, timeline.assessor.assessment, alarms, nodes)


def _blindness(nodes: list[NodeStatus], liveness: Liveness) -> tuple[State, str] | None:
    conditions = {node.condition for node in nodes} - {NO_DATA}
    if liveness.outage or not conditions:
        return State.CANNOT_TELL, liveness.outage or NO_DATA
    if any(node.healthy for node in nodes):
        return None
    return State.CANNOT_TELL, "faulty sensors" + (f", each alike: {min(conditions)}" * (len(conditions) == 1))


def _verdict(timeline: Timeline, healthy: list[str], liveness: Liveness) -> tuple[State, str]:
    """The only place that grants green. It takes fresh judged data from half the commissioned nodes, and every span."""
    assessment, baseline = timeline.assessor.assessment, timeline.baseline
    if baseline is None:
        return State.LEARNING, "no model yet; sensors and impacts are watched"
    if assessment.doubt:
        return State.CANNOT_TELL, assessment.doubt
    judged_ns = {node: timeline.sensors[node].judged_ns for node in healthy if node in timeline.sensors}
    fresh = {
        node
        for node, end_ns in judged_ns.items()
        if end_ns and abs(liveness.now_ns - end_ns) <= (liveness.fresh_s + timeline.pause_s(node)) * SECOND_NS
    }
    if not fresh:
        latest_ns = max(judged_ns.values(), default=0)
        return State.CANNOT_TELL, f"the latest judged data is from {readable(latest_ns)}" if latest_ns else TOO_FEW
    if not assessment.is_calm:
        is_building = assessment.evidence >= WATCH_FROM
        return State.WATCH, "evidence of a change is building" if is_building else assessment.warning or ""
    commissioned = {*baseline.nodes} - {*timeline.roster.retired}
    witnesses = fresh & commissioned if baseline.nodes else fresh
    if unseen := [span.name for span in baseline.layout.spans if span.nodes and witnesses.isdisjoint(span.nodes)]:
        more = [counted(len(unseen) - _MOST_NAMED, "other")] if unseen[_MOST_NAMED:] else []
        return State.CANNOT_TELL, f"nothing recent has been judged of {listed([*unseen[:_MOST_NAMED], *more])}"
    if 2 * len(witnesses) < max(len(commissioned), 1):
        return State.CANNOT_TELL, f"only {len(witnesses)} of its {len(commissioned)} commissioned nodes are judged"
    return State.NO_CHANGE, "it vibrates as it did when it was commissioned"


def _node_status(timeline: Timeline, node: str, liveness: Liveness) -> NodeStatus:
    trouble = _trouble(timeline, node, liveness)
    evidence = timeline.assessor.assessment.of(LSNN.name).by_series.get(node)
    return NodeStatus(node, trouble is None, trouble or "working", evidence, timeline.roster.heard_ns.get(node))


def _trouble(timeline: Timeline, node: str, liveness: Liveness) -> str | None:
    roster, sensor = timeline.roster, timeline.sensors.get(node)
    heard_ns = roster.heard_ns.get(node, DATED_FROM_NS)
    if node in liveness.silent:
        return "its time stamps stand still" if roster.stands_still(node) else NO_DATA
    if heard_ns < DATED_FROM_NS <= timeline.analysed_ns:
        return "its clock has lost the date"
    if node in timeline.foreign_models:
        return f"it runs model {timeline.foreign_models[node]}, which is not of the active baseline"
    if sensor and sensor.fault:
        return sensor.fault.detail
    if sensor and sensor.finding:
        return f"was {sensor.finding.key}; waiting for clean records"
    if node in roster.heard_ns and heard_ns > liveness.now_ns + AHEAD_NS:
        return "its data is dated in the future"
    return "its data is not being analysed" if roster.unanalysed_s.get(node, 0) > _LONGEST_UNANALYSED_S else None
