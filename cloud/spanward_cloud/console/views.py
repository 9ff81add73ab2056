"""What the console shows. The pages and the JSON API give these same objects, and OpenAPI describes them."""

import time
from dataclasses import dataclass
from datetime import datetime
from typing import Literal

from spanward.indicators import INDICATORS, LSNN, MODES, TILT, known_frequencies
from spanward.model.model import Model
from spanward.monitor import Assessment, NodeStatus
from spanward.monitor.alarms import Kind, State
from spanward.monitor.status import NO_DATA
from spanward.names import by_length
from spanward.times import SECOND_NS, to_datetime
from spanward_cloud.database.cases import Change, MaintenanceWindow
from spanward_cloud.database.intervals import Summarised
from spanward_cloud.database.inventory import Entry, Life
from spanward_cloud.lifecycle import CLOUD_ITSELF, Action, Case, Outcome, Stage, by_urgency
from spanward_cloud.status.snapshot import StatusSnapshot, StructureStatus

NodeState = Literal["suspect", "faulty", "no data", "working"]
PERSONAL_ACTIONS = Action.ACKNOWLEDGE, Action.SHELVE, Action.UNSHELVE, Action.CLOSE, Action.CORRECT, Action.COMMENT


def moment(time_ns: int | None) -> datetime | None:
    return to_datetime(time_ns) if time_ns else None


@dataclass
class AlarmView:
    id: str
    structure: str | None  # None means that it concerns the whole cloud.
    structure_name: str
    kind: Kind
    stage: Stage
    needs_attention: bool
    since: datetime
    raised_at: datetime
    grew_at: datetime | None  # When it was last raised anew because it had grown.
    cleared_at: datetime | None
    shelved_until: datetime | None
    finding: Outcome | None
    nodes: list[str]
    message: str
    actions: list[Action]  # Those that an operator can take now.
    stated_at: datetime  # The time of which its message speaks.
    evidence: float | None  # At that time.
    recording_ended_at: datetime | None  # It is of a loaded recording, and was still active when that ended.

    @classmethod
    def of(cls, case: Case, entry: Entry | None) -> AlarmView:
        alarm, has_structure = case.alarm, case.alarm.structure != CLOUD_ITSELF
        return cls(
            alarm.id,
            alarm.structure if has_structure else None,
            (entry.structure.title if entry else alarm.structure) if has_structure else "All structures",
            alarm.finding.kind,
            case.stage,
            case.needs_attention,
            to_datetime(alarm.finding.since_ns),
            to_datetime(alarm.raised_ns),
            moment(case.grew_ns),
            None if case.ends_with_data else moment(alarm.cleared_ns),
            moment(case.shelved_until_ns),
            case.outcome,
            list(alarm.finding.nodes),
            entry.with_names(alarm.finding.message) if entry else alarm.finding.message,
            [action for action in PERSONAL_ACTIONS if case.allows(action)],
            to_datetime(alarm.stated_ns),
            alarm.finding.evidence,
            moment(alarm.cleared_ns) if case.ends_with_data else None,
        )


@dataclass
class ChangeView:
    at: datetime
    who: str
    action: Action
    stage: Stage
    shelved_until: datetime | None
    finding: Outcome | None
    note: str

    @classmethod
    def of(cls, change: Change) -> ChangeView:
        case = change.case
        at = to_datetime(change.at_ns)
        return cls(at, change.who, change.action, case.stage, moment(case.shelved_until_ns), case.outcome, change.note)


@dataclass
class Statement:
    """What an alarm said at one time of the data."""

    at: datetime
    message: str
    nodes: list[str]
    evidence: float | None


@dataclass
class AlarmStory:
    alarm: AlarmView
    history: list[ChangeView]
    statements: list[Statement]  # Oldest first.

    @classmethod
    def of(cls, case: Case, history: list[Change], entry: Entry | None) -> AlarmStory:
        said = {(alarm.stated_ns, alarm.finding.message): alarm for alarm in (step.case.alarm for step in history)}
        statements = [
            Statement(
                to_datetime(at_ns), entry.with_names(text) if entry else text, list(a.finding.nodes), a.finding.evidence
            )
            for (at_ns, text), a in said.items()
        ]
        return cls(AlarmView.of(case, entry), [*map(ChangeView.of, history)], statements)


@dataclass
class MaintenanceView:
    id: int
    since: datetime
    until: datetime
    who: str
    note: str
    ended_by: str | None

    @classmethod
    def of(cls, window: MaintenanceWindow) -> MaintenanceView:
        period = to_datetime(window.since_ns), to_datetime(window.until_ns)
        return cls(window.id, *period, window.who, window.note, window.ended_by)


@dataclass
class NodeView:
    node: str
    state: NodeState
    condition: str
    evidence: float | None  # The LSNN's evidence at this node.
    heard_at: datetime | None
    position_m: float | None
    name: str | None  # What people call it.
    edge: str | None

    @classmethod
    def of(cls, node: NodeStatus, entry: Entry, suspects: set[str]) -> NodeView:
        state: NodeState = "working" if node.healthy else "no data" if node.condition == NO_DATA else "faulty"
        state = "suspect" if node.healthy and node.node in suspects else state
        position_m = entry.structure.positions_m.get(node.node)
        name = entry.nodes[node.node].name if node.node in entry.nodes else ""
        return cls(
            node.node,
            state,
            node.condition,
            node.evidence,
            moment(node.heard_ns),
            position_m,
            name or None,
            entry.structure.edges.get(node.node),
        )


@dataclass
class StructureView:
    structure: str
    name: str
    state: State
    reason: str
    evidence: float | None  # 1 is the alarm limit. None means that it cannot be told at present.
    assessed_at: datetime | None
    heard_at: datetime | None  # The end of its data.
    behind_s: float  # How far that is in the past.
    stale: bool  # Whether nothing has arrived lately.
    model: str | None  # The one that its gateway runs, or last ran.
    gateway: str | None
    spans_m: list[float]
    latitude: float | None
    longitude: float | None
    alarms: list[AlarmView]  # Those that are not closed, or are still active.
    nodes: list[NodeView]
    indicators: dict[str, float]  # By name, the evidence of each that can tell at present.
    stage: Life
    model_is_confirmed: bool  # Whether a gateway that is online says so.

    @classmethod
    def of(cls, current: StructureStatus) -> StructureView:
        structure, status, assessment = current.structure, current.status, current.status.assessment
        critical = [
            c.alarm for c in current.cases if c.alarm.is_critical and not (c.alarm.cleared_ns or c.is_dismissed)
        ]
        nodes = [NodeView.of(node, current.entry, {a.finding.nodes[0] for a in critical}) for node in status.nodes]
        stale = all(node.state == "no data" for node in nodes)
        can_tell = not (stale or status.state is State.CANNOT_TELL)
        return cls(
            structure.id,
            structure.title,
            status.state,
            status.reason,
            assessment.evidence if can_tell and not assessment.doubt else None,
            moment(assessment.time_ns),
            moment(current.heard_ns),
            round((time.time_ns() - current.heard_ns) / SECOND_NS) if current.heard_ns else 0,
            stale,
            current.model,
            current.gateway,
            list(structure.spans_m),
            structure.latitude,
            structure.longitude,
            [AlarmView.of(case, current.entry) for case in by_urgency(current.cases)],
            sorted(nodes, key=lambda node: (node.position_m is None, node.position_m, by_length(node.node))),
            {
                name: max(value, 0.0)
                for name in INDICATORS
                if can_tell and (value := assessment.evidence_of(name)) is not None
            },
            current.entry.stage,
            current.running is not None,
        )


@dataclass
class ModeView:
    frequency_hz: float
    baseline_hz: float | None  # The mode's frequency in the baseline, which names it.
    expected_hz: float | None  # The baseline's frequency at that temperature.


@dataclass
class IndicationView:
    evidence: float | None  # 1 is the alarm limit.
    values: dict[str, float]  # By series.


@dataclass
class RecordView:
    """Up to ten minutes of a structure."""

    end: datetime
    lsnn_evidence: float | None
    modal_evidence: float | None
    doubt: str | None
    temperature_c: float | None
    windows: int
    windows_that_look_damaged: int
    modes: list[ModeView]
    tilts_deg: dict[str, float]
    indicators: dict[str, IndicationView]  # By name.

    @classmethod
    def of(cls, interval: Summarised) -> RecordView:
        summary, assessment = interval.summary, interval.assessment or Assessment(doubt="no model")
        return cls(
            to_datetime(summary.end_ns),
            assessment.evidence_of(LSNN.name),
            assessment.evidence_of(MODES.name),
            assessment.doubt,
            summary.temperature_c,
            summary.windows,
            summary.damaged,
            [
                ModeView(m.found_hz, float(m.known.split()[-1]) if m.known else None, m.expected_hz)
                for m in summary.modes
            ],
            {channel: round(tilt_deg, 4) for channel, tilt_deg in assessment.of(TILT.name).values.items()},
            {
                name: IndicationView(assessment.evidence_of(name), dict(indication.values))
                for name, indication in assessment.indications.items()
            },
        )


@dataclass
class ModelView:
    id: str
    trained_from: datetime
    trained_until: datetime
    records: int
    labelled_damage: bool  # Otherwise the damage that it learned from was synthesised.
    held_out_mcc: float
    modes_hz: list[float]  # The modes that it watches.
    temperatures_c: tuple[float, float] | None

    @classmethod
    def of(cls, model: Model) -> ModelView:
        environment, provenance = model.baseline.environment, model.description.provenance
        return cls(
            model.id,
            to_datetime(provenance.healthy.start_ns),
            to_datetime(provenance.healthy.end_ns),
            provenance.healthy.intervals,
            not provenance.synthetic,
            provenance.held_out_mcc,
            [round(mode.frequency_hz, 3) for mode in known_frequencies(model.baseline).watched.values()],
            (environment.coldest_c, environment.warmest_c) if environment.lag else None,
        )


@dataclass
class Commissioning:
    structure: str
    name: str
    model: ModelView | None  # The model that its gateway runs.
    version: int | None  # The active version.
    running_version: int | None  # That of `model`.
    pinned: bool
    learning: bool  # Whether it is learning a baseline, its first or a new one.
    records: int  # The number of records that it can be learned from.
    days: float  # The days that they count for.
    possible: bool  # Whether they are enough to commission it on request.
    obstacles: list[str]  # What has not counted, and why.


@dataclass
class GatewayView:
    gateway: str
    online: bool
    problem: str | None
    frames: int  # Counted since the gateway started.
    refused: int
    backlog_bytes: int
    models: dict[str, str | None]  # By structure, the model that it runs.
    holds_from: dict[str, datetime]  # By structure, the time from which raw data can be fetched.
    warning: str | None = None  # What is wrong, though it still takes data.
    offline_since: datetime | None = None
    behind_s: float = 0.0  # How far the data that it delivers lags.


def gateways(snapshot: StatusSnapshot) -> list[GatewayView]:
    """The gateways, those in trouble first. One that the config or the database names is listed even if unheard."""
    structures = snapshot.structures()
    names = {*snapshot.gateways, *(current.gateway for current in structures if current.gateway)}
    views = []
    for name in names:
        served = [current for current in structures if current.gateway == name]
        if (status := snapshot.gateways.get(name)) and status.online and "MQTT" not in snapshot.problems:
            models = {structure: served.model for structure, served in status.structures.items()}
            holds = {
                structure: to_datetime(served.holds_from_ns)
                for structure, served in status.structures.items()
                if served.holds_from_ns
            }
            counts = status.frames, status.refused, status.backlog_bytes
            views.append(
                GatewayView(
                    name, True, status.problem, *counts, models, holds, status.warning, behind_s=_behind_s(served)
                )
            )
        else:
            # After a restart of the cloud, an open link alarm knows better.
            links = (case.alarm for current in served for case in current.cases if case.alarm.cause == "link")
            since_ns = [
                snapshot.away_since_ns.get(name),
                *(a.stated_ns for a in links if name in a.finding.key.split()),
            ]
            views.append(
                GatewayView(name, False, None, 0, 0, 0, {}, {}, None, moment(min(filter(None, since_ns), default=0)))
            )
    return sorted(views, key=lambda view: (view.online, not (view.problem or view.warning), view.gateway))


def _behind_s(served: list[StructureStatus]) -> float:
    """A structure's duty cycle is no lag."""
    lags_s = [
        (time.time_ns() - current.heard_ns) / SECOND_NS
        - max((n.pause_s for n in current.entry.nodes.values()), default=0)
        for current in served
        if current.heard_ns and any(node.condition != NO_DATA for node in current.status.nodes)
    ]
    return round(max([0, *lags_s]))


@dataclass
class Unlisted:
    """A publisher that neither the config nor a person has listed."""

    structure: str
    stage: Life
    gateway: str | None
    heard_at: datetime | None


def unlisted(snapshot: StatusSnapshot) -> list[Unlisted]:
    return [
        Unlisted(current.structure.id, current.entry.stage, current.gateway, moment(current.heard_ns))
        for current in sorted(snapshot.everything(), key=lambda current: current.structure.id)
        if not current.entry.is_listed and current.entry.stage is not Life.RETIRED
    ]
