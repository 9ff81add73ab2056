"""The cloud daemon: MQTT round `Ingest`, with the archive, the feeds and the console beside it."""

import threading
import time
from collections.abc import Sequence
from contextlib import ExitStack, closing
from pathlib import Path

from spanward.files import locked
from spanward.settings import Broker, Structure
from spanward.wire import topics
from spanward.wire.client import Inbox, Link
from spanward.wire.messages import Ack, encode
from spanward_cloud.board import Board
from spanward_cloud.console.server import serving
from spanward_cloud.delivery import ModelDelivery
from spanward_cloud.grafana.annotations import AnnotationFeed
from spanward_cloud.ingest import Ingest
from spanward_cloud.settings import CloudSettings
from spanward_cloud.store import archive
from spanward_cloud.store.influx import InfluxFeed
from spanward_cloud.store.models import ModelShelf
from spanward_cloud.store.record import Record
from spanward_cloud.workers import Step, working

_LOOK_ROUND_S = 0.5
_ARCHIVE_S = 600.0


def run_cloud(
    settings: CloudSettings, broker: Broker, structures: Sequence[Structure], folder: Path, stop: threading.Event
) -> None:
    board = Board({structure.id: structure.name for structure in structures if structure.name})
    steps: dict[str, Step] = {"Archive": _Archiver().step}
    if settings.influxdb:
        steps["InfluxDB"] = InfluxFeed(settings.influxdb, lambda: board.statuses).step
    if settings.grafana:
        steps["Grafana"] = AnnotationFeed(settings.grafana).step
    inbox = Inbox()
    link = Link(broker, "spanward-cloud", inbox, [topics.batch("+"), topics.status("+")])
    models = ModelShelf(folder / "models", board.problems)
    delivery = ModelDelivery(structures, models, link, board.problems)

    with locked(folder), closing(Record(folder)) as record:
        ingest = Ingest(record, models, structures)
        board.statuses = ingest.statuses(time.monotonic())
        with ExitStack() as running:
            running.enter_context(serving(board, folder, settings.console_port))
            running.enter_context(working(steps, folder, board.problems))
            running.enter_context(link)
            look_round_due_s = 0.0
            while not stop.is_set():
                messages = inbox.take(0.1, most=50)
                now_s = time.monotonic()
                for gateway, batches in ingest.take(messages, now_s).items():
                    link.publish(topics.ack(gateway), encode(Ack(batches)), qos=0)
                if now_s >= look_round_due_s:
                    delivery.check()
                    board.statuses = ingest.statuses(now_s)
                    board.gateways, board.malformed = dict(ingest.gateways), ingest.refusals.total
                    if link.ready.is_set():
                        board.problems.pop("MQTT", None)
                    else:
                        board.problems["MQTT"] = f"not connected to the broker at {broker.host}:{broker.port}"
                    look_round_due_s = now_s + _LOOK_ROUND_S
        while archive.roll(record):
            pass


class _Archiver:
    """Rolls when there is enough for a good file, or when frames have waited long."""

    def __init__(self) -> None:
        self._due_s = time.monotonic() + _ARCHIVE_S

    def step(self, record: Record) -> bool:
        if time.monotonic() < self._due_s and archive.waiting_frames(record) < archive.FRAMES_PER_ROLL:
            return False
        rolled = archive.roll(record)
        self._due_s = time.monotonic() + _ARCHIVE_S
        return rolled > 0
