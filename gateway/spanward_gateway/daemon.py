"""The gateway daemon. It connects each structure's `StructureStream` to MQTT and the clock."""

import gc
import logging
import math
import secrets
import shutil
import sqlite3
import threading
import time
from collections import deque
from contextlib import closing, suppress
from pathlib import Path

from spanward.edge.sequences import Place
from spanward.errors import InputError
from spanward.files import RESERVE_BYTES, locked
from spanward.model import model_file
from spanward.salvage import despite_damage, salvage, set_aside
from spanward.settings import Broker
from spanward.watchdog import Watchdog
from spanward.wire import frames, messages, topics, users
from spanward.wire.client import Link, Received
from spanward.wire.messages import LONGEST_PROBLEM, GatewayStatus, encode
from spanward.wire.refusals import Refusals
from spanward_gateway.cap import make_room
from spanward_gateway.json_nodes import JsonNodes
from spanward_gateway.models import SignedModels
from spanward_gateway.outbox import Outbox
from spanward_gateway.settings import GatewaySettings
from spanward_gateway.structures import Assignment, Structures
from spanward_gateway.throttle import Throttle

log = logging.getLogger(__name__)

MAX_NODES_IN_ALL = 20_000
_COMMIT_S = 1.0
_TIDY_S = 5.0
_PROCESS = secrets.randbits(60)
_BACKLOG_BYTES = 1 << 20
_IDLE_S, _HURRIED_S = 0.15, 0.02
_GATHER_S = 0.12


def run_gateway(
    settings: GatewaySettings, broker: Broker, assignment: Assignment, folder: Path, key: Path, stop: threading.Event
) -> None:
    """Run until `stop` is set."""
    path = folder / "outbox.sqlite"

    def run(damage: str | None) -> None:
        with closing(Outbox(path)) as outbox:
            if damage:
                with outbox.transaction():
                    outbox.note_damage(damage)
            _Gateway(settings, broker, assignment, folder, outbox, SignedModels(folder / "models", key)).run(stop)

    with locked(folder):
        despite_damage(path, run, _mend)


def _mend(path: Path) -> str:
    try:
        return salvage(path)
    except sqlite3.DatabaseError:
        return set_aside(path)


class _Gateway:
    """The daemon's loop. It repeats one turn:

    1. Give the nodes' frames to their streams, in memory.
    2. Take the cloud's messages in order: acknowledgements, requests for samples, and models.
    3. Free the parcels that were acknowledged.
    4. Commit all streams in one transaction, and only then send the nodes their receipts. That happens every
       `_COMMIT_S`, or at once if a shock or a node that is catching up waits for it.
    5. If the cloud's broker is connected, send parcels and the gateway's status.

    While the disk is full or cannot be written, step 1 is left out, so nodes that wait for receipts keep their frames.
    """

    def __init__(
        self,
        settings: GatewaySettings,
        broker: Broker,
        assignment: Assignment,
        folder: Path,
        outbox: Outbox,
        models: SignedModels,
    ) -> None:
        self._settings = settings
        self._assignment = assignment
        self._folder = folder
        self._outbox = outbox
        self._models = models
        self._refusals = Refusals()
        self._throttle = Throttle(settings.node_kb_per_s)
        self._structures = Structures(settings, assignment, outbox, models, self._send_parcel)
        self._frame_count = self._connections = 0
        self._problem: str | None = None  # What is wrong with the disk, if anything.
        self._from_cloud: deque[Received] = deque()
        self._pending_acks: list[tuple[str, list[int]]] = []
        self._hurried = False
        self._committed_s = self._status_s = self._hurried_until_s = self._tidied_s = -math.inf
        self._json_nodes = [JsonNodes(source) for source in settings.json]
        patterns = [*assignment.listed] if assignment.is_exclusive else ["+"]
        draining = [name for name in self._structures.by_name if not assignment.includes(name)]
        self._nodes = Link(
            broker,
            users.intake(settings.id),
            [topics.frame(structure, "+") for structure in patterns]
            + [source.subscription for source in self._json_nodes],
            largest_bytes=frames.LARGEST_BYTES,
            admit=self._throttle.admits,
            backlog=True,
        )
        self._cloud = Link(
            settings.uplink or broker,
            users.uplink(settings.id),
            [topic(structure) for structure in patterns for topic in (topics.ack, topics.wanted, topics.model)]
            + [*map(topics.ack, draining)],
            largest_bytes=model_file.LARGEST_BYTES + 1000,
            will=Received(topics.status(settings.id), encode(GatewayStatus(online=False))),
        )

    def run(self, stop: threading.Event) -> None:
        watchdog = Watchdog()
        gc.freeze()  # The libraries' objects need not be searched for garbage again and again.
        with self._cloud:
            with self._nodes:
                while not stop.is_set():
                    watchdog.feed(now_s := time.monotonic())
                    self._turn(now_s)
                    if self._problem:
                        time.sleep(_IDLE_S)
                    else:
                        self._nodes.wait(*((_HURRIED_S, 0) if now_s < self._hurried_until_s else (_IDLE_S, _GATHER_S)))
            while not self._problem and self._turn(time.monotonic()):
                pass
            try:
                self._commit(time.monotonic(), everything=True)
            except sqlite3.OperationalError as error:
                log.error("Stopping with frames that could not be written (%s)", error)
            self._publish_status(online=False)

    def _turn(self, now_s: float) -> bool:
        """Run one turn, and return whether any message came from a node."""
        arrived = [] if self._problem else self._nodes.take()
        for message in arrived:
            try:
                self._on_node(message, now_s)
            except InputError as error:
                self._refusals.add(message.topic, error)
        try:
            self._from_cloud = self._from_cloud or deque(self._cloud.take())
            while self._from_cloud:  # A message that meets a full disk stays for the next turn.
                try:
                    self._on_cloud(self._from_cloud[0], now_s)
                except InputError as error:
                    self._refusals.add(self._from_cloud[0].topic, error)
                self._from_cloud.popleft()
            self._free_acknowledged(now_s)
            if now_s - self._committed_s >= _COMMIT_S or self._hurried:
                self._commit(now_s)
                self._set_problem(self._disk_space_problem())
            if now_s - self._tidied_s >= _TIDY_S:
                self._tidied_s = now_s
                self._structures.forget_idle(now_s)
        except (OSError, sqlite3.OperationalError) as error:
            self._set_problem(f"the disk cannot be written ({error})")
        if self._cloud.ready.is_set():
            self._send(now_s)
        return bool(arrived)

    def _on_node(self, message: Received, now_s: float) -> None:
        for source in self._json_nodes:
            if source.matches(message.topic):
                for name, frame in source.take(*message, now_s, time.time_ns()):
                    self._take(name, frame, frames.encode_frame(frame), now_s)
                return
        name, node = topics.parse_frame(message.topic)
        frame = frames.decode_frame(message.payload)
        if frame.trace.node != node:
            raise InputError(f"node {node} is posing as node {frame.trace.node}")
        self._take(name, frame, message.payload, now_s)

    def _take(self, name: str, frame: frames.Frame, payload: bytes, now_s: float) -> None:
        if not self._assignment.includes(name):  # The broker remembers an earlier config's subscriptions.
            return
        stream, receipts, _ = self._structures.require(name)
        is_new = frame.trace.node not in stream.pipeline.nodes
        if is_new and self._structures.node_count >= MAX_NODES_IN_ALL:
            raise InputError(f"a gateway can serve at most {MAX_NODES_IN_ALL} nodes")
        place = stream.take(frame, payload)
        if place in (Place.NEXT, Place.LATE):
            self._frame_count += 1
            self._structures.node_count += is_new
            self._hurried |= stream.is_urgent
        if frame.held and place is not Place.EARLY:
            receipts.owe(frame, frame.sequence if place is Place.NEXT else stream.pipeline.last_sequence(frame), now_s)
            self._hurried |= receipts.hurried

    def _on_cloud(self, message: Received, now_s: float) -> None:
        topic = topics.parse(message.topic)
        name = topic.ids[0]
        if topic.leaf == "ack":
            ack = messages.decode_ack(message.payload)
            if (structure := self._structures.by_name.get(name)) and not ack.numbers:
                structure.uplink.start_over()
            elif structure and ack.outbox_id == self._outbox.id:
                self._pending_acks.append((name, ack.numbers))
        elif not (message.payload and self._assignment.includes(name)):  # An empty message clears what is retained.
            return
        elif topic.leaf == "wanted":
            stream = self._structures.require(name).stream
            stream.wanted_ns = messages.decode_wanted(message.payload).periods_ns
            with self._outbox.transaction():
                self._outbox.release(name, stream.wanted_ns)
        else:
            pipeline = self._structures.require(name).stream.pipeline
            self._commit(now_s, everything=True)  # What the old model found is reported under its name.
            model = self._models.accept(name, message.payload)
            if pipeline.model is None or pipeline.model.id != model.id:
                pipeline.use(model)
                self._status_s = -math.inf
                log.info("%s: running model %s", name, model.id)

    def _free_acknowledged(self, now_s: float) -> None:
        """Let go of what the cloud has acknowledged, in one write. If that fails, the parcels are sent again."""
        acknowledged, self._pending_acks = self._pending_acks, []
        with self._outbox.transaction():
            for name, numbers in acknowledged:
                self._outbox.free(name, numbers)
        for name, numbers in acknowledged:
            if structure := self._structures.by_name.get(name):
                structure.uplink.acknowledged(numbers, now_s)

    def _commit(self, now_s: float, everything: bool = False) -> None:
        if self._hurried or self._outbox.backlog_bytes > _BACKLOG_BYTES:  # Each round trip now holds something up.
            self._hurried_until_s = now_s + 2 * _COMMIT_S
        self._committed_s, self._hurried = now_s, False
        for name, frame in (
            pending for source in self._json_nodes for pending in source.overdue(math.inf if everything else now_s)
        ):
            with suppress(InputError):  # It has met a limit, which the node's next frame will meet too.
                self._take(name, frame, frames.encode_frame(frame), now_s)
        with self._outbox.transaction():
            on_commit = [structure.stream.write(now_s, everything) for structure in self._structures]
            make_room(self._outbox, self._settings.outbox_mb * 1e6, self._settings.id)
        for callback in on_commit:
            callback()
        self._nodes.publish_many(
            (topics.receipt(name, node), frames.encode_receipt(boot, sequence))
            for name, (stream, receipts, _) in self._structures.by_name.items()
            for node, boot, sequence in receipts.due(stream.pipeline, now_s)
        )

    def _disk_space_problem(self) -> str | None:
        """The problem if the disk is nearly full. Even freeing a parcel takes room, so intake must stop early."""
        free_bytes = shutil.disk_usage(self._folder).free
        has_room = free_bytes >= RESERVE_BYTES or (
            free_bytes >= RESERVE_BYTES / 4 and self._outbox.reusable_bytes >= RESERVE_BYTES / 4
        )
        return None if has_room else f"the disk is full ({free_bytes >> 20} MB free)"

    def _set_problem(self, problem: str | None) -> None:
        if bool(problem) != bool(self._problem):
            self._status_s = -math.inf
            if problem:
                log.error("Taking no frames: %s. Nodes that wait for receipts lose nothing", problem)
            else:
                log.info("The disk works again")
        self._problem = problem

    def _send(self, now_s: float) -> None:
        if self._connections != self._cloud.connections:
            self._connections, self._status_s = self._cloud.connections, -math.inf
            for structure in self._structures:
                structure.uplink.start_over()
        if now_s - self._status_s >= self._settings.batch_seconds:  # It goes first, since it tells our clock.
            self._publish_status(online=True)
            self._status_s = now_s
        # After a commit, every uplink is checked for overdue acknowledgements.
        by_name = self._structures.by_name
        for name in list(by_name if self._committed_s == now_s else self._outbox.changed & by_name.keys()):
            by_name[name].uplink.send_due(now_s)

    def _send_parcel(self, topic: str, payload: bytes, unanswered: bool) -> None:
        if unanswered:  # If the broker denies this topic, a message at QoS 1 puts that in the log.
            self._cloud.publish(topic, b"", qos=1)
        self._cloud.publish(topic, payload)

    def _publish_status(self, online: bool) -> None:
        all_refusals = self._refusals, self._throttle.refusals, self._nodes.refusals, self._cloud.refusals
        problem = self._problem or self._nodes.problem
        failures = (structure.stream.failure for structure in self._structures)
        warnings = filter(None, (*self._models.refused.values(), *failures, self._outbox.recent_damage()))
        status = GatewayStatus(
            online,
            self._structures.served(),
            self._frame_count,
            sum(refusals.total for refusals in all_refusals),
            self._outbox.backlog_bytes,
            problem and problem[:LONGEST_PROBLEM],
            warning="; ".join(warnings)[:LONGEST_PROBLEM] or None,
            clock_ns=max(time.time_ns(), 0),
            every_s=self._settings.batch_seconds,
            process=_PROCESS,
        )
        self._cloud.publish(topics.status(self._settings.id), encode(status), retain=True)
