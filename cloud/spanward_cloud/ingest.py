"""Taking parcels into the database, and their events through each structure's `Monitor`.

- A batch of messages is one transaction: its samples, events, alarms and monitor states are stored together.
- A parcel is acknowledged only after that commit. If the commit fails, the monitors are reloaded from the database, and
  the gateways send the parcels again.
- Repeats change nothing: `database.coverage` drops repeated frames, and `database.reorder` repeated reports.
  Where a structure has had two gateways, `database.repeats` drops the events that the other has told of.
- Reports are weighed in their gateway's order. One that comes early waits, but its shocks raise their alarm at once.
- A body that cannot be read, or an event that cannot be weighed, is still stored and acknowledged, so that it cannot
  block its gateway. A message that is no parcel at all is only counted as refused.
"""

import logging
import statistics
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from spanward.errors import InputError
from spanward.model.model import Model
from spanward.monitor import Monitor, Weighed
from spanward.monitor.alarms import Alarm
from spanward.monitor.status import AHEAD_NS
from spanward.settings import Structure
from spanward.times import FOREVER_NS, SECOND_NS, readable
from spanward.wire import messages, topics
from spanward.wire.client import Received
from spanward.wire.messages import Ack, Event, Gap, GatewayStatus, Parcel, Report, ShockEvent, WindowResult
from spanward.wire.packs import unpack
from spanward.wire.refusals import Refusals
from spanward_cloud.database.database import Database
from spanward_cloud.database.inventory import Life
from spanward_cloud.database.repeats import is_repeat
from spanward_cloud.models.cache import ModelCache
from spanward_cloud.status.fleet import Fleet

log = logging.getLogger(__name__)

_SHOWN_S = 3600.0  # A problem with the data shows for this long after it was last seen.
_PACK_NS = 120 * SECOND_NS  # A pack may reach this far beyond the report that goes with it.


class Ingest:
    def __init__(
        self,
        database: Database,
        models: ModelCache,
        structures: Sequence[Structure],
        now_s: float,
        now_ns: int,
        only_configured: bool = False,
    ) -> None:
        """With `only_configured`, every structure that is not in `structures` belongs to another cloud."""
        self.refusals = Refusals()
        self.fleet = Fleet(database, models.get, structures, only_configured, now_s, now_ns)
        self.alarm_changes = 0  # How often an alarm has been raised, renewed or cleared.
        self._database = database
        self._models = models
        self._passing: dict[str, tuple[float, str]] = {}  # By part, when a problem was last seen, and what it was.

    @property
    def monitors(self) -> dict[str, Monitor]:
        return self.fleet.monitors

    def take(self, received: Sequence[Received], now_s: float, now_ns: int) -> list[tuple[str, Ack]]:
        """Store a batch of messages. Returns the acknowledgements of what is now durable, each with its structure."""
        durable: dict[tuple[str, int], list[int]] = defaultdict(list)
        with self._changing_monitors(now_ns):
            for message in received:
                try:
                    topic = topics.parse(message.topic)
                    if message.payload and topic.leaf == "status":
                        self._on_status(topic.ids[0], messages.decode_status(message.payload), now_s, now_ns)
                    elif message.payload:
                        parcel = messages.decode_parcel(message.payload)
                        self._on_parcel(topic.ids[0], topic.leaf, parcel, now_s, now_ns)
                        durable[topic.ids[0], parcel.outbox_id].append(parcel.number)
                except InputError as error:
                    self.refusals.add(message.topic, error)
        return [(structure, Ack(1, outbox_id, numbers)) for (structure, outbox_id), numbers in durable.items()]

    def tick(self, problem: str | None, now_s: float, now_ns: int, disk: str | None = None) -> None:
        """Settle the alarms that need a wall clock, and wake those whose shelving has ended.

        `problem` is the cloud's trouble with its broker, if it has any, and `disk` is a warning of a filling disk.
        """
        self.fleet.links.note_broker(problem, now_s)
        if self.fleet.is_behind():
            with self._changing_monitors(now_ns):
                pass
        with self._database.transaction():
            self._database.cases.wake(now_ns)
            self._store_alarms([*self.fleet.alarms(self._database.cases.live(), disk, now_s, now_ns)], now_ns)

    def problems(self, now_s: float, now_ns: int) -> dict[str, str]:
        """What is wrong with the data that comes in, or with what is stored."""
        self._passing = {part: seen for part, seen in self._passing.items() if now_s - seen[0] < _SHOWN_S}
        problems = self.fleet.gateways.problems(now_s) | {part: text for part, (_, text) in self._passing.items()}
        return problems | ({"Damaged data": damage} if (damage := self._database.damage.problem(now_ns)) else {})

    @contextmanager
    def _changing_monitors(self, now_ns: int) -> Iterator[None]:
        """A transaction that starts from the latest inventory, and stores the monitors as it leaves them."""
        try:
            with self._database.transaction():
                if self.fleet.is_behind():
                    self._store_alarms(self.fleet.follow_inventory(now_ns), now_ns)
                yield
                self.fleet.save()
        except BaseException:
            self.fleet.load()  # The monitors have weighed events that will come again.
            raise

    def _on_status(self, gateway: str, status: GatewayStatus, now_s: float, now_ns: int) -> None:
        gateways, only = self.fleet.gateways, self.fleet.only
        if gateway not in gateways and len(gateways) >= messages.MAX_STRUCTURES:
            raise InputError(f"a cloud can serve at most {messages.MAX_STRUCTURES} gateways")
        is_ours = only is None or any(monitor.gateway == gateway for monitor in self.monitors.values())
        if is_ours or gateway in gateways or not status.structures.keys().isdisjoint(only or ()):
            gateways.hear_status(gateway, status, now_s, now_ns)

    def _on_parcel(self, structure: str, kind: str, parcel: Parcel, now_s: float, now_ns: int) -> None:
        """A body that cannot be read is kept apart and acknowledged, or it would block the gateway's queue."""
        entry = self.fleet.admit(structure)
        if entry.stage is Life.RETIRED:
            self._passing[f"Data of {structure}"] = now_s, "it is retired, so what it sends is stored but not judged."
        latest_ns = now_ns + self.fleet.gateways.ahead_ns(structure) + AHEAD_NS
        if kind == "samples":
            self._on_pack(structure, parcel.body, now_s, latest_ns)
            return
        for body, is_due in self._database.reports_in_order(structure, parcel):
            try:
                report = messages.decode_report(body)
            except InputError as error:
                self._keep_unreadable(topics.report(structure), body, error)
                continue
            if is_due:
                self._on_report(structure, parcel.outbox_id, report, now_s, now_ns, latest_ns)
            elif entry.stage is not Life.RETIRED:
                for shock in (event for event in self._events(structure, report) if isinstance(event, ShockEvent)):
                    self.fleet.note_arrivals(structure, [], True, now_ns)
                    self.fleet.unsaved.add(structure)
                    self._store_alarms(self.monitors[structure].warn(shock), now_ns)

    def _on_pack(self, structure: str, body: bytes, now_s: float, latest_ns: int) -> None:
        try:
            frames = unpack(body)
        except InputError as error:
            self._keep_unreadable(topics.samples(structure), body, error)
            return
        if misdated := self._database.add_frames(structure, frames, body, latest_ns):
            trace = misdated[-1].trace
            why = (
                "ahead of the cloud's clock" if trace.end_ns > latest_ns else "which is no date or already has samples"
            )
            text = f"node {trace.node} stamps frames {readable(trace.start_ns)}, {why}. They are filed as misdated."
            if self.fleet.entries[structure].stage is not Life.UNKNOWN:
                self._passing[f"Dates of {structure}"] = now_s, text

    def _on_report(
        self, structure: str, outbox: int, report: Report, now_s: float, now_ns: int, latest_ns: int
    ) -> None:
        monitor, model = self.monitors[structure], self._models.get(report.model) if report.model else None
        events = [*self._events(structure, report)]
        if self.fleet.gateways.hear_report(structure, outbox, report.gateway, bool(report.model), now_s):
            # Its results would wipe the evidence that its twin's have built.
            events, report = [e for e in events if isinstance(e, ShockEvent)], Report(report.gateway, None, {}, [])
            model = self._models.get(monitor.present.model) if monitor.present.model else None
        heard_ns = {node: min(max(end_ns, 0), FOREVER_NS) for node, end_ns in report.heard_ns.items()}
        if report.keeps_samples and heard_ns:
            ends_ns = [statistics.median_low(ends.values()) for ends in (heard_ns, monitor.heard_ns or heard_ns)]
            self._database.note_unsent(structure, min(ends_ns) - _PACK_NS, min(max(ends_ns) + _PACK_NS, FOREVER_NS))
        is_watched, nodes = self.fleet.entries[structure].stage is not Life.RETIRED, []
        if is_watched and heard_ns:
            monitor.use(model)
            nodes = self.fleet.hear(structure, heard_ns, now_s)
        if is_watched and report.gateway != monitor.gateway:
            monitor.gateway = report.gateway
            self.fleet.unsaved.add(structure)
        may_repeat = bool(events) and self._database.has_several_sources(structure)
        for event in events:
            if isinstance(event, Gap):
                self._database.add_gap(structure, event)
            elif may_repeat and is_repeat(self._database, structure, event):
                continue
            elif is_watched:
                self._weigh(monitor, event, model, now_ns, latest_ns)
            else:
                self._database.add_event(structure, Weighed(event, model, True, []))
        self.fleet.note_arrivals(structure, nodes, any(not isinstance(event, Gap) for event in events), now_ns)

    def _events(self, structure: str, report: Report) -> Iterator[Event]:
        for payload in report.events:
            try:
                yield messages.decode_event(payload)
            except InputError as error:
                self._keep_unreadable(topics.report(structure), payload, error)

    def _keep_unreadable(self, topic: str, body: bytes, error: InputError) -> None:
        self.refusals.add(topic, error)
        self._database.damage.keep(topic, error, body)

    def _weigh(self, monitor: Monitor, event: Event, model: Model | None, now_ns: int, latest_ns: int) -> None:
        verdict = event.verdict if isinstance(event, WindowResult) else None
        node_model = self._models.get(verdict.model) if verdict else None
        unweighed = Weighed(event, model, monitor.is_late(event, latest_ns), [])
        try:
            weighed = monitor.weigh(event, model, node_model, latest_ns)
        except Exception as error:  # The gateway would send it again after every restart, and stop the whole fleet.
            log.exception("%s: an event is stored but could not be weighed", monitor.structure)
            self._database.damage.keep(f"an event of {monitor.structure}", repr(error), messages.encode(event))
            weighed = unweighed
        self._database.add_event(monitor.structure, weighed)
        self.fleet.unsaved.add(monitor.structure)
        self._store_alarms(weighed.alarms, now_ns)

    def _store_alarms(self, alarms: list[Alarm], now_ns: int) -> None:
        for alarm in alarms:
            case = self._database.cases.follow(alarm, now_ns)
            if alarm.finding.nodes and alarm.cleared_ns is None:
                self._database.request_raw_data(alarm.structure, *case.evidence_ns)
                if alarm.finding.kind in ("structural", "tilt"):
                    self._database.request_raw_data(alarm.structure, *case.onset_ns)
            news = f"{alarm.cause} alarm cleared" if alarm.cleared_ns else f"ALARM. {alarm.finding.message}"
            log.warning("%s: %s", alarm.structure, news)
            self.alarm_changes += 1
