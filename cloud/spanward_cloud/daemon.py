"""The cloud daemon. It connects `Ingest` to MQTT, and runs the archive, the feeds and the console beside it."""

import logging
import shutil
import sqlite3
import threading
import time
from collections.abc import Sequence
from contextlib import ExitStack, closing, suppress
from functools import partial
from pathlib import Path

from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey

from spanward.errors import InputError
from spanward.files import RESERVE_BYTES, locked
from spanward.salvage import despite_damage
from spanward.settings import Broker, Structure
from spanward.watchdog import Watchdog
from spanward.wire import signing, topics, users
from spanward.wire.client import Link
from spanward.wire.messages import LARGEST_PARCEL_BYTES, encode
from spanward_cloud.archive import parquet_files
from spanward_cloud.archive.verification import rebuild
from spanward_cloud.background import Step, in_background, unhurried
from spanward_cloud.console.letters import write_letter
from spanward_cloud.console.server import serving
from spanward_cloud.database.database import Database
from spanward_cloud.database.schema import NAME
from spanward_cloud.feeds.grafana.annotations import AnnotationFeed
from spanward_cloud.feeds.grafana.client import Grafana
from spanward_cloud.feeds.heartbeat import HeartbeatFeed
from spanward_cloud.feeds.influx.feed import InfluxFeed
from spanward_cloud.feeds.mail import Mail
from spanward_cloud.feeds.notify import Notifier
from spanward_cloud.housekeeping import ArchiveRoller, ArchiveUpkeep, DiskWatch, ResultsUpkeep
from spanward_cloud.ingest import Ingest
from spanward_cloud.models.cache import ModelCache
from spanward_cloud.models.delivery import Delivery
from spanward_cloud.models.trainer import Trainer
from spanward_cloud.settings import CloudSettings
from spanward_cloud.status.snapshot import StatusSnapshot

log = logging.getLogger(__name__)

_TICK_S = 0.5
_IDLE_S = 0.1
_CONNECTING = "Connecting to the broker"


def run_cloud(
    settings: CloudSettings, broker: Broker, structures: Sequence[Structure], folder: Path, stop: threading.Event
) -> None:
    """Run until `stop` is set. If the database turns out to be damaged, it is rebuilt and the cloud carries on."""
    despite_damage(folder / NAME, lambda _: _run(settings, broker, structures, folder, stop), rebuild)


def _run(
    settings: CloudSettings, broker: Broker, structures: Sequence[Structure], folder: Path, stop: threading.Event
) -> None:
    snapshot = StatusSnapshot(settings.id)
    models = ModelCache(folder / "models", snapshot.problems)
    trainer = Trainer(
        settings.training,
        models,
        lambda: [current.structure for current in snapshot.structures()],
        snapshot.problems,
    )
    steps = _steps(settings, snapshot, models) | {"Training": trainer.step}
    shares_fleet = any(structure.cloud for structure in structures)
    patterns = [structure.id for structure in structures] if shares_fleet else ["+"]
    subscriptions = [
        topics.status("+"),
        *(topic(pattern) for pattern in patterns for topic in (topics.report, topics.samples)),
    ]
    link = Link(broker, users.cloud(settings.id), subscriptions, largest_bytes=LARGEST_PARCEL_BYTES, session=False)
    if shares_fleet and not (folder / signing.PRIVATE_NAME).exists():
        raise InputError(f"clouds that share a fleet share a key. Copy the first's {signing.PRIVATE_NAME} to {folder}")
    with closing(Database(folder)) as database, locked(folder):  # An upgrade of the database takes the lock itself.
        with database.transaction():
            database.registry.reopen()
        delivery = Delivery(structures, models, database, _signing_key(folder, snapshot), link, snapshot.problems)
        snapshot.disk = next((c.alarm.finding.message for c in database.cases.live() if c.alarm.cause == "disk"), None)
        ingest = Ingest(database, models, structures, time.monotonic(), time.time_ns(), shares_fleet)
        snapshot.note("MQTT", _CONNECTING)
        shown = _show(snapshot, ingest, database, set())
        with ExitStack() as running:
            running.enter_context(serving(settings, snapshot, models, folder))
            running.callback(trainer.close)
            running.enter_context(in_background(steps, folder, snapshot.problems, snapshot.note_error))
            running.enter_context(link)
            tick_due_s, seen_changes, watchdog = 0.0, 0, Watchdog()
            while not stop.is_set():
                if snapshot.corruption:
                    raise snapshot.corruption
                busy = _commit_and_acknowledge(link, ingest, folder, snapshot)
                if (now_s := time.monotonic()) >= tick_due_s or seen_changes != ingest.alarm_changes:
                    watchdog.feed(now_s)
                    delivery.check(ingest.monitors)
                    snapshot.note("MQTT", None if link.ready.is_set() else link.problem or _CONNECTING)
                    with suppress(sqlite3.OperationalError):  # The disk is full. The next round tries again.
                        ingest.tick(snapshot.problems.get("MQTT"), now_s, time.time_ns(), snapshot.disk)
                    shown = _show(snapshot, ingest, database, shown)
                    snapshot.refused = ingest.refusals.total + link.refusals.total
                    tick_due_s, seen_changes = now_s + _TICK_S, ingest.alarm_changes
                link.wait(0 if busy else _IDLE_S)
        with suppress(OSError, sqlite3.OperationalError):  # On a full disk, the frames wait in the database.
            while parquet_files.roll(database):
                pass


def _steps(settings: CloudSettings, snapshot: StatusSnapshot, models: ModelCache) -> dict[str, Step]:
    steps: dict[str, Step] = {
        "Archive": ArchiveRoller().step,
        "Upkeep of the archive": ArchiveUpkeep(settings.archive).step,
        "Upkeep of the results": unhurried(ResultsUpkeep(settings.archive).step),
        "Disk space": DiskWatch(settings.archive, snapshot).step,
    }
    if settings.influxdb:
        steps["InfluxDB"] = InfluxFeed(settings.influxdb, snapshot).step
    if settings.grafana:
        steps["Grafana"] = AnnotationFeed(Grafana(settings.grafana)).step
    if settings.mail:
        mail = Mail(settings.mail, settings.console_url, partial(write_letter, snapshot, models))
        steps |= {"Notification by mail": mail.tell_alarms, "Reports by mail": mail.send_reports}
    if settings.heartbeat:
        steps["Heartbeat"] = HeartbeatFeed(settings.heartbeat, snapshot).step
    for position, target in enumerate(settings.notify, start=1):
        steps[f"Notification {position}"] = Notifier.of(target, settings.console_url).step
    return steps


def _signing_key(folder: Path, snapshot: StatusSnapshot) -> Ed25519PrivateKey | None:
    """Without its key, the cloud still watches. The gateways keep the models that they have."""
    try:
        return signing.signing_key(folder / signing.PRIVATE_NAME, folder.parent / signing.PUBLIC_NAME)
    except InputError as error:
        log.error("%s", error)
        snapshot.note("Signing key", str(error))
        return None


def _show(snapshot: StatusSnapshot, ingest: Ingest, database: Database, shown: set[str]) -> set[str]:
    """Renew the snapshot. Returns the parts for which ingest has a problem, to be given as `shown` the next time."""
    now_s, now_ns = time.monotonic(), time.time_ns()
    statuses = ingest.fleet.statuses(database.cases.live(), now_s, now_ns)
    snapshot.renew(statuses, ingest.fleet.gateways.statuses(now_s))
    snapshot.away_since_ns = ingest.fleet.gateways.away_since_ns(now_s, now_ns)
    problems = ingest.problems(now_s, now_ns)
    for part in shown | problems.keys():
        if snapshot.note(part, problems.get(part)) and part in problems:
            log.error("%s: %s", part, problems[part])
    return {*problems}


def _commit_and_acknowledge(link: Link, ingest: Ingest, folder: Path, snapshot: StatusSnapshot) -> bool:
    """Store and acknowledge a batch of messages, and return whether any came.

    What cannot be written is dropped unacknowledged, so its gateway will send it again.
    """
    if not (received := link.take(most=50)):
        return False
    free_bytes = shutil.disk_usage(folder).free
    problem = None
    if free_bytes < RESERVE_BYTES:  # The last of the room goes to verdicts and alarms.
        received = [message for message in received if not message.topic.endswith("/samples")]
        problem = f"it is full ({free_bytes >> 20} MB free), so raw data waits on the gateways"
    try:
        acks = ingest.take(received, time.monotonic(), time.time_ns())
    except sqlite3.OperationalError as error:
        acks, problem = [], f"the database cannot be written ({error}), so all data waits on the gateways"
    for structure, ack in acks:
        link.publish(topics.ack(structure), encode(ack))
    if (acks or problem) and snapshot.note("Disk", problem):
        log.log(logging.ERROR if problem else logging.INFO, "Disk: %s", problem or "working again")
    return True
