"""Batches into the record and through each structure's `Monitor`, in one transaction."""

import logging
from collections import defaultdict
from collections.abc import Sequence

from spanward.errors import InputError
from spanward.settings import Structure
from spanward.wire import topics
from spanward.wire.client import Received, Refusals
from spanward.wire.frames import decode_frame
from spanward.wire.messages import Batch, GatewayStatus, decode
from spanward_cloud.monitor import Monitor, Status
from spanward_cloud.store.models import ModelShelf
from spanward_cloud.store.record import Record

log = logging.getLogger(__name__)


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
                        batch = decode(message.payload, Batch)
                        if self._record.add_batch(batch):
                            self._on_batch(topic.ids[0], batch, now_s)
                            if batch.events:  # all else in a monitor is renewed by the next frame
                                changed.add(topic.ids[0])
                        durable[batch.gateway].append(batch.id)
                    elif message.payload:
                        self.gateways[topic.ids[0]] = decode(message.payload, GatewayStatus)
                except InputError as error:
                    self.refusals.add(message.topic, error)
            for structure in changed:
                self._record.save_monitor(self._monitors[structure])
        return durable

    def _on_batch(self, structure: str, batch: Batch, now_s: float) -> None:
        monitor = self._monitors.setdefault(structure, Monitor(structure))
        model = self._models.get(batch.model) if batch.model else None
        monitor.use(model.id if model else None)
        for event in batch.events:
            for alarm in monitor.weigh(event, model):
                self._record.add_alarm_change(alarm)
                news = (
                    f"{alarm.cause} alarm cleared" if alarm.cleared_ns else f"ALARM. {alarm.finding.message}"
                )
                log.warning("%s: %s", structure, news)
            self._record.add_event(structure, event, monitor.structural.assessment if model else None)
        for payload in batch.frames:
            try:
                frame = decode_frame(payload)
            except InputError as error:
                self.refusals.add(topics.batch(structure), error)
                continue
            if self._record.add_frame(structure, frame, payload):
                monitor.heard_ns[frame.trace.node] = frame.trace.end_ns
                self._arrived_s[structure, frame.trace.node] = now_s

    def statuses(self, now_s: float) -> list[Status]:
        """Worst first. A node is silent until it has been heard, also after a restart."""
        statuses = []
        for name, monitor in self._monitors.items():
            structure = self._configured.get(name) or Structure(name)
            overdue_s = now_s - structure.silence_s
            silent = {
                node
                for node in (*structure.nodes, *monitor.heard_ns, *monitor.sensors)
                if self._arrived_s.get((name, node), overdue_s) <= overdue_s
            }
            statuses.append(monitor.status(silent))
        return sorted(statuses, key=lambda status: (status.state.rank, -len(status.alarms), status.structure))
