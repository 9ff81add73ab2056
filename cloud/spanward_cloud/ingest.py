"""Parcels into the record and through each structure's `Monitor`, in one transaction."""

import logging
import math
from collections import defaultdict
from collections.abc import Iterator, Sequence

from spanward.detect.model import Model
from spanward.errors import InputError
from spanward.settings import Structure
from spanward.times import HOUR_NS, SECOND_NS
from spanward.wire import messages, topics
from spanward.wire.client import Received
from spanward.wire.messages import Ack, Event, Gap, GatewayStatus, Jolt, Parcel, Report
from spanward.wire.packs import unpack
from spanward.wire.refusals import Refusals
from spanward_cloud.alarms import Alarm
from spanward_cloud.monitor import Monitor, Status
from spanward_cloud.store.models import ModelShelf
from spanward_cloud.store.record import Record
from spanward_cloud.store.turns import in_turn

log = logging.getLogger(__name__)

_FUTURE_NS = 24 * HOUR_NS  # data stamped further ahead than this has a wrong clock
_EVIDENCE_S = {"impact": (60, 120), "structural": (1200, 600), "tilt": (600, 0), "sensor": (600, 0)}  # before, after


class Ingest:
    def __init__(self, record: Record, models: ModelShelf, structures: Sequence[Structure]) -> None:
        self.refusals = Refusals()
        self.gateways: dict[str, GatewayStatus] = {}
        self._record = record
        self._models = models
        self._configured = {structure.id: structure for structure in structures}
        self._arrived_s: dict[tuple[str, str], float] = {}
        self._changed: set[str] = set()
        self._load()

    def _load(self) -> None:
        self.monitors = {name: Monitor(name) for name in self._configured} | self._record.monitors()

    def take(self, received: Sequence[Received], now_s: float, now_ns: int) -> list[tuple[str, Ack]]:
        """Returns, with their structures, the acknowledgements of what is now durable."""
        durable: dict[tuple[str, int], list[int]] = defaultdict(list)
        try:
            with self._record.transaction():
                for message in received:
                    try:
                        topic = topics.parse(message.topic)
                        if message.payload and topic.leaf == "status":
                            self._on_status(topic.ids[0], messages.decode_status(message.payload))
                        elif message.payload:
                            parcel = messages.decode_parcel(message.payload)
                            self._on_parcel(topic.ids[0], topic.leaf, parcel, now_s, now_ns + _FUTURE_NS)
                            durable[topic.ids[0], parcel.stream].append(parcel.number)
                    except InputError as error:
                        self.refusals.add(message.topic, error)
                while self._changed:
                    self._record.save_monitor(self.monitors[self._changed.pop()])
        except BaseException:
            self._changed.clear()
            self._load()  # they have weighed events that will come again
            raise
        return [(structure, Ack(1, stream, numbers)) for (structure, stream), numbers in durable.items()]

    def _on_status(self, gateway: str, status: GatewayStatus) -> None:
        if gateway not in self.gateways and len(self.gateways) >= messages.MAX_STRUCTURES:
            raise InputError(f"a cloud can serve at most {messages.MAX_STRUCTURES} gateways")
        self.gateways[gateway] = status

    def _on_parcel(self, structure: str, kind: str, parcel: Parcel, now_s: float, latest_ns: int) -> None:
        """A body that cannot be read is set aside and acknowledged, or it would block the gateway's queue."""
        if structure not in self.monitors:
            if len(self.monitors) >= messages.MAX_STRUCTURES:
                raise InputError(f"a cloud can serve at most {messages.MAX_STRUCTURES} structures")
            self.monitors[structure] = Monitor(structure)
            self._changed.add(structure)
        if kind == "samples":
            try:
                self._record.add_frames(structure, unpack(parcel.body), parcel.body, latest_ns)
            except InputError as error:
                self._set_aside(topics.samples(structure), parcel.body, error)
            return
        monitor = self.monitors[structure]
        for body, is_due in in_turn(self._record.database, structure, parcel):
            try:
                report = messages.decode_report(body)
            except InputError as error:
                self._set_aside(topics.report(structure), body, error)
                continue
            if is_due:
                self._on_report(monitor, report, now_s, latest_ns)
            else:
                for jolt in (event for event in self._events(structure, report) if isinstance(event, Jolt)):
                    self._announce(monitor, monitor.warn(jolt))

    def _on_report(self, monitor: Monitor, report: Report, now_s: float, latest_ns: int) -> None:
        model = self._models.get(report.model) if report.model else None
        for node, heard_ns in report.heard_ns.items():
            if node in monitor.heard_ns or len(monitor.heard_ns) < messages.MAX_NODES:
                monitor.use(model.id if model else None)
                monitor.heard_ns[node] = heard_ns
                self._arrived_s[monitor.structure, node] = now_s
        for event in self._events(monitor.structure, report):
            if isinstance(event, Gap):
                self._record.add_gap(monitor.structure, event)
            else:
                self._weigh(monitor, event, model, event.end_ns > latest_ns or monitor.is_late(event))

    def _events(self, structure: str, report: Report) -> Iterator[Event]:
        for payload in report.events:
            try:
                yield messages.decode_event(payload)
            except InputError as error:
                self._set_aside(topics.report(structure), payload, error)

    def _set_aside(self, topic: str, body: bytes, error: InputError) -> None:
        self.refusals.add(topic, error)
        self._record.add_unreadable(topic, body)

    def _weigh(self, monitor: Monitor, event: Event, model: Model | None, aside: bool) -> None:
        try:
            alarms = monitor.weigh(event, model, aside)
        except Exception:  # the gateway would send it again after every restart, and stop the whole fleet
            log.exception("%s: an event is stored but could not be weighed", monitor.structure)
            alarms = []
        judge = monitor.aside if aside and monitor.aside else monitor
        self._record.add_event(monitor.structure, event, judge.structural.assessment if model else None, aside)
        self._announce(monitor, alarms)

    def _announce(self, monitor: Monitor, alarms: list[Alarm]) -> None:
        self._changed.add(monitor.structure)
        for alarm in alarms:
            self._record.add_alarm_change(alarm)
            before_s, after_s = _EVIDENCE_S[alarm.finding.kind]
            self._record.want(
                alarm.structure, alarm.raised_ns - before_s * SECOND_NS, alarm.raised_ns + after_s * SECOND_NS
            )
            news = f"{alarm.cause} alarm cleared" if alarm.cleared_ns else f"ALARM. {alarm.finding.message}"
            log.warning("%s: %s", monitor.structure, news)

    def statuses(self, now_s: float) -> list[Status]:
        """Worst first. A node is silent until it has been heard, also after a restart."""
        statuses = []
        for name, monitor in self.monitors.items():
            structure = self._configured.get(name) or Structure(name)
            silent = {
                node
                for node in (*structure.nodes, *monitor.heard_ns, *monitor.sensors)
                if now_s - self._arrived_s.get((name, node), -math.inf) > structure.silence_s + monitor.pause_s(node)
            }
            statuses.append(monitor.status(silent))
        return sorted(statuses, key=lambda status: (status.state.rank, -len(status.alarms), status.structure))
