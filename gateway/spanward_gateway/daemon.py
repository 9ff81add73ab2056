"""The gateway daemon: MQTT and the disk round each structure's `Pipeline`."""

import logging
import secrets
import threading
import time
from contextlib import closing
from dataclasses import dataclass, field
from pathlib import Path

from spanward.detect import model_file
from spanward.errors import InputError
from spanward.files import locked
from spanward.settings import Broker
from spanward.wire import topics
from spanward.wire.client import Inbox, Link, Received, Refusals
from spanward.wire.frames import decode_frame
from spanward.wire.messages import Batch, GatewayStatus, decode_ack, encode
from spanward_gateway.outbox import Outbox
from spanward_gateway.pipeline import Pipeline
from spanward_gateway.settings import GatewaySettings
from spanward_gateway.uplink import Uplink

log = logging.getLogger(__name__)

MAX_STRUCTURES = 1000
_BATCH_S = 0.5
_BATCH_BYTES = 200_000
_STATUS_S = 5.0


@dataclass
class _Structure:
    pipeline: Pipeline
    frames: list[bytes] = field(default_factory=list)
    events: list[bytes] = field(default_factory=list)
    size_bytes: int = 0


def run_gateway(settings: GatewaySettings, broker: Broker, folder: Path, stop: threading.Event) -> None:
    """Runs until `stop` is set."""
    with locked(folder), closing(Outbox(folder / "outbox.sqlite", int(settings.outbox_mb * 1e6))) as outbox:
        _Gateway(settings, broker, folder / "models", outbox).run(stop)


class _Gateway:
    def __init__(self, settings: GatewaySettings, broker: Broker, models: Path, outbox: Outbox) -> None:
        self._settings = settings
        self._models = models
        self._outbox = outbox
        self._inbox = Inbox()
        self._refusals = Refusals()
        self._structures: dict[str, _Structure] = {}
        self._sealed: list[tuple[str, Batch]] = []
        self._frames = 0
        served = settings.structures or ("+",)
        frames = [topics.frame(structure, "+") for structure in served]
        self._nodes = Link(broker, f"spanward-{settings.id}-nodes", self._inbox, frames, durable=True)
        self._cloud = Link(
            settings.uplink or broker,
            f"spanward-{settings.id}-uplink",
            self._inbox,
            [topics.ack(settings.id), *map(topics.model, served)],
            will=Received(topics.status(settings.id), encode(GatewayStatus(online=False))),
        )
        self._uplink = Uplink(outbox, lambda name, payload: self._cloud.publish(topics.batch(name), payload, qos=0))
        for structure in settings.structures:
            self._structure(structure)

    def run(self, stop: threading.Event) -> None:
        batch_due_s = status_due_s = 0.0
        connections = 0
        with self._cloud:
            with self._nodes:
                while not stop.is_set():
                    self._handle(self._inbox.take(0.1))
                    now_s = time.monotonic()
                    if now_s >= batch_due_s:
                        self._store_batches()
                        batch_due_s = now_s + _BATCH_S
                    if not self._cloud.ready.is_set():
                        continue
                    if connections != self._cloud.connections:
                        connections, status_due_s = self._cloud.connections, 0.0
                        self._uplink.start_over()
                    self._uplink.pump(now_s)
                    if now_s >= status_due_s:
                        self._publish_status(online=True)
                        status_due_s = now_s + _STATUS_S
            while messages := self._inbox.take(0):
                self._handle(messages)
            self._store_batches()
            self._publish_status(online=False)

    def _handle(self, messages: list[Received]) -> None:
        for message in messages:
            try:
                topic = topics.parse(message.topic)
                if topic.leaf == "frame":
                    self._on_frame(topic.ids[0], topic.ids[1], message.payload)
                elif topic.leaf == "ack":
                    self._uplink.acknowledged(decode_ack(message.payload), time.monotonic())
                elif message.payload:  # an empty one only clears what the broker retains
                    self._on_model(topic.ids[0], message.payload)
            except InputError as error:
                self._refusals.add(message.topic, error)

    def _on_frame(self, name: str, node: str, payload: bytes) -> None:
        frame = decode_frame(payload)
        if frame.trace.node != node:
            raise InputError(f"the frame is from node {frame.trace.node}, not the topic's")
        structure = self._structure(name)
        try:
            structure.events += map(encode, structure.pipeline.push(frame))
        except InputError:
            raise
        except Exception:  # a fault of ours must cost neither the samples nor the other structures
            log.exception("%s: the analysis failed on a frame of node %s, and starts afresh", name, node)
            structure.pipeline = Pipeline(structure.pipeline.model, self._settings.threshold_g)
        structure.frames.append(payload)
        structure.size_bytes += len(payload)
        self._frames += 1
        if structure.size_bytes >= _BATCH_BYTES:
            self._seal(name, structure)

    def _on_model(self, name: str, payload: bytes) -> None:
        model = model_file.from_bytes(payload)
        pipeline = self._structure(name).pipeline
        if pipeline.model is None or pipeline.model.id != model.id:
            model_file.save_model(model, self._model_path(name))
            pipeline.use(model)
            log.info("%s: running model %s", name, model.id)

    def _structure(self, name: str) -> _Structure:
        if name not in self._structures:
            if len(self._structures) == MAX_STRUCTURES:
                raise InputError(f"a gateway can serve at most {MAX_STRUCTURES} structures")
            model = None
            if self._model_path(name).exists():
                try:
                    model = model_file.load_model(self._model_path(name))
                except InputError as error:
                    log.error("%s; waiting for the cloud to send it again", error)
            log.info("%s: %s", name, f"running model {model.id}" if model else "learning (no model yet)")
            self._structures[name] = _Structure(Pipeline(model, self._settings.threshold_g))
        return self._structures[name]

    def _model_path(self, name: str) -> Path:
        return self._models / f"{name}.safetensors"

    def _seal(self, name: str, structure: _Structure) -> None:
        model = structure.pipeline.model
        batch = Batch(
            self._settings.id, secrets.randbits(62), model.id if model else None, structure.frames, structure.events
        )
        self._sealed.append((name, batch))
        self._structures[name] = _Structure(structure.pipeline)

    def _store_batches(self) -> None:
        for name, structure in list(self._structures.items()):
            if structure.frames:
                self._seal(name, structure)
        self._outbox.put(self._sealed)
        self._sealed = []

    def _publish_status(self, online: bool) -> None:
        pipelines = {name: structure.pipeline for name, structure in self._structures.items()}
        status = GatewayStatus(
            online,
            {name: pipeline.model.id if pipeline.model else None for name, pipeline in pipelines.items()},
            self._frames,
            self._refusals.total,
            sum(pipeline.repeated for pipeline in pipelines.values()),
            sum(pipeline.missed for pipeline in pipelines.values()),
            self._outbox.size_bytes,
        )
        self._cloud.publish(topics.status(self._settings.id), encode(status), qos=0, retain=True)
