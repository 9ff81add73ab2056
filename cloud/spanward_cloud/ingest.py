"""Batches into the record and through each structure's `Monitor`, in one transaction."""

import logging
import math
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from typing import TypeVar

from spanward.detect.model import Model
from spanward.errors import InputError
from spanward.settings import Structure
from spanward.wire import topics
from spanward.wire.client import Received, Refusals
from spanward.wire.frames import decode_frame
from spanward.wire.messages import Batch, Event, GatewayStatus, decode_batch, decode_event, decode_status
from spanward_cloud.monitor import Monitor, Status
from spanward_cloud.store.models import ModelShelf
from spanward_cloud.store.record import Record

log = logging.getLogger(__name__)

T = TypeVar("T")


class Ingest:
    def __init__(self, record: Record, models: ModelShelf, structures: Sequence[Structure]) -> None:
        self.refusals = Refusals()
        self.gateways: dict[str, GatewayStatus] = {}
        self._record = record
        self._models = models
        self._configured = {structure.id: structure for structure in structures}
        self._monitors = {name: Monitor(name) for name in self._configured} | record.monitors()
        self._arrived_s: dict[tuple[str, str], float] = {}

    def take(self, messages: Sequence[Received], now_s: float) -> dict[str, list[int]]:
        """Returns, by gateway, the batches that are now durable and may be acknowledged."""
        durable: dict[str, list[int]] = defaultdict(list)
        changed = set()
        with self._record.transaction():
            for message in messages:
                try:
                    topic = topics.parse(message.topic)
                    if topic.leaf == "batch":
                        batch = decode_batch(message.payload)
                        self._on_batch(topic.ids[0], batch, now_s)
                        if batch.events:  # all else in a monitor is renewed by the next frame
                            changed.add(topic.ids[0])
                        durable[batch.gateway].append(batch.id)
                    elif message.payload:
                        self.gateways[topic.ids[0]] = decode_status(message.payload)
                except InputError as error:
                    self.refusals.add(message.topic, error)
            for structure in changed:
                self._record.save_monitor(self._monitors[structure])
        return durable

    def _on_batch(self, structure: str, batch: Batch, now_s: float) -> None:
        monitor = self._monitors.setdefault(structure, Monitor(structure))
        model = self._models.get(batch.model) if batch.model else None
        for payload, frame in self._readable(structure, batch.frames, decode_frame):
            if self._record.add_frame(structure, frame, payload):
                monitor.use(model.id if model else None)
                monitor.heard_ns[frame.trace.node] = frame.trace.end_ns
                self._arrived_s[structure, frame.trace.node] = now_s
        if batch.events and self._record.add_batch(batch):
            for _, event in self._readable(structure, batch.events, decode_event):
                self._weigh(monitor, event, model)
                self._record.add_event(structure, event, monitor.structural.assessment if model else None)

    def _readable(
        self, structure: str, payloads: list[bytes], decode: Callable[[bytes], T]
    ) -> Iterator[tuple[bytes, T]]:
        for payload in payloads:
            try:
                yield payload, decode(payload)
            except InputError as error:
                self.refusals.add(topics.batch(structure), error)

    def _weigh(self, monitor: Monitor, event: Event, model: Model | None) -> None:
        try:
            alarms = monitor.weigh(event, model)
        except Exception:  # the gateway would send it again after every restart, and stop the whole fleet
            log.exception("%s: an event is stored but could not be weighed", monitor.structure)
            return
        for alarm in alarms:
            self._record.add_alarm_change(alarm)
            news = f"{alarm.cause} alarm cleared" if alarm.cleared_ns else f"ALARM. {alarm.finding.message}"
            log.warning("%s: %s", monitor.structure, news)

    def statuses(self, now_s: float) -> list[Status]:
        """Worst first. A node is silent until it has been heard, also after a restart."""
        statuses = []
        for name, monitor in self._monitors.items():
            structure = self._configured.get(name) or Structure(name)
            silent = {
                node
                for node in (*structure.nodes, *monitor.heard_ns, *monitor.sensors)
                if now_s - self._arrived_s.get((name, node), -math.inf) > structure.silence_s + monitor.pause_s(node)
            }
            statuses.append(monitor.status(silent))
        return sorted(statuses, key=lambda status: (status.state.rank, -len(status.alarms), status.structure))
