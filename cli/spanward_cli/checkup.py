"""`spanward doctor`: a round trip through each service, by the code that the daemons use."""

import logging
import secrets
import time
from collections.abc import Callable, Iterator
from contextlib import closing, suppress
from functools import partial
from typing import NamedTuple

from spanward.errors import InputError
from spanward.settings import Broker
from spanward.wire import signing, topics, users
from spanward.wire.client import Link
from spanward_cli.config import Config

_TIMEOUT_S = 8.0


class Check(NamedTuple):
    name: str
    ok: bool | None  # None means that it was not tried.
    detail: str


def check_up(config: Config, notify: bool) -> Iterator[Check]:
    logging.disable(logging.ERROR)  # Each failure is reported once, as a check.
    brokers = {
        "Nodes' broker": config.mqtt,
        "Uplink broker": config.gateway.uplink,
        "Cloud's broker": config.cloud.mqtt,
    }
    for name, broker in brokers.items():
        if broker:
            yield _check(name, partial(_try_broker, broker))
    for name, settings, round_trip in (
        ("InfluxDB", config.cloud.influxdb, _try_influxdb),
        ("Grafana", config.cloud.grafana, _try_grafana),
    ):
        yield (
            _check(name, partial(round_trip, config))
            if settings
            else Check(name, None, f"{name.lower()} is not set in [cloud]")
        )
    if (config.cloud_dir / "record.sqlite").exists():
        yield _check("Signing key", partial(_try_signing_key, config))
    if config.cloud.mail:
        yield _check("Mail", partial(_try_mail, config))
    if config.cloud.heartbeat:
        yield _check("Heartbeat", partial(_try_heartbeat, config, notify))
    for number in range(len(config.cloud.notify)):
        yield _check(f"Notification {number + 1}", partial(_try_notification, config, number, notify))


def _check(name: str, round_trip: Callable[[], str]) -> Check:
    try:
        return Check(name, True, round_trip())
    except (InputError, OSError) as error:
        return Check(name, False, str(error))


def _try_broker(broker: Broker) -> str:
    token = secrets.token_hex(8)
    topic, deadline_s = topics.ping(token), time.monotonic() + _TIMEOUT_S
    with Link(broker, users.DOCTOR, [topic], client_id=f"spanward-doctor-{token}", session=False) as link:
        while not link.ready.wait(0.02):
            if link.problem or time.monotonic() > deadline_s:
                raise InputError(
                    link.problem or "{}:{} does not answer: check host, port and tls".format(*broker.address)
                )
        sent_s = time.monotonic()
        link.publish(topic, token.encode(), qos=1)
        while not link.take():
            if link.refusals.total or time.monotonic() > deadline_s:
                raise InputError(
                    f"it lets us in, but passes no message: let this user read and write {topics.ping('+')}"
                )
            time.sleep(0.002)
        security = "with TLS" if broker.uses_tls else "without TLS"
        return (
            "{}:{}".format(*broker.address)
            + f" passed a message in {1000 * (time.monotonic() - sent_s):.0f} ms, {security}"
        )


def _try_influxdb(config: Config) -> str:
    from spanward_cloud.feeds.influx.client import InfluxClient

    assert config.cloud.influxdb
    influx, token, now_ns = InfluxClient(config.cloud.influxdb), secrets.token_hex(8), time.time_ns()
    influx.write(f'doctor token="{token}" {now_ns}\n'.encode())
    if influx.created:  # The daemon would have refilled InfluxDB's database on finding it missing.
        _refill(config)
    series = influx.query(f'SELECT "token" FROM "doctor" WHERE time = {now_ns}')
    if [row[1] for result in series for row in result["values"]] != [token]:
        raise InputError("a point was written but cannot be read back: check the retention, and this machine's clock")
    return f"wrote a point to {config.cloud.influxdb.database} and read it back"


def _refill(config: Config) -> None:
    from spanward_cloud.database.database import Database
    from spanward_cloud.feeds.influx.feed import start_over

    with suppress(InputError), closing(Database.existing(config.cloud_dir)) as database:
        start_over(database)


def _try_grafana(config: Config) -> str:
    from spanward_cloud.feeds.grafana import SOURCE_UID
    from spanward_cloud.feeds.grafana.client import Grafana, Refused

    assert config.cloud.grafana
    grafana, tag = Grafana(config.cloud.grafana), f"spanward-doctor-{secrets.token_hex(8)}"
    annotation = grafana.call(
        "POST", "/annotations", {"time": time.time_ns() // 10**6, "tags": [tag], "text": "A test"}
    )
    if not grafana.call("GET", f"/annotations?type=annotation&tags={tag}"):
        raise InputError("an annotation was made but cannot be read back: give the service account the Editor role")
    grafana.call("DELETE", f"/annotations/{int(annotation['id'])}")
    if not grafana.has("/dashboards/uid/spanward-fleet"):
        raise InputError("annotations work, but the dashboards are missing: run `spanward grafana`")
    try:
        grafana.call("GET", f"/datasources/uid/{SOURCE_UID}/health")
    except Refused as error:
        raise InputError(f"Grafana cannot read InfluxDB: check its Spanward data source ({error})") from error
    return "made, found and deleted an annotation; it has the dashboards and reaches InfluxDB"


def _try_signing_key(config: Config) -> str:
    private, public = config.cloud_dir / signing.PRIVATE_NAME, config.data_dir / signing.PUBLIC_NAME
    signing.refuse_if_lost(private, public)
    if not private.exists():
        return "the cloud will make one when it starts"
    trusted = config.gateway.cloud_key_file or public
    signing.verify(trusted, "doctor", signing.sign(signing.load_key(private), "doctor", 0, b""))
    return f"what the cloud signs is accepted with {trusted}"


def _try_mail(config: Config) -> str:
    from spanward_cloud.feeds.addresses import Sender

    assert config.cloud.mail
    Sender(config.cloud.mail, "[cloud.mail]", "nobody@example.org")
    return "the url is well formed; the console's Manage page sends a test to a recipient"


def _try_heartbeat(config: Config, send: bool) -> str:
    from spanward_cloud.feeds.heartbeat import HeartbeatFeed
    from spanward_cloud.status.snapshot import StatusSnapshot

    assert config.cloud.heartbeat
    feed = HeartbeatFeed(config.cloud.heartbeat, StatusSnapshot())
    if send:
        feed.call()
    return "it took a call" if send else "the url is well formed; --notify calls it"


def _try_notification(config: Config, number: int, send: bool) -> str:
    from spanward_cloud.feeds.notify import Notifier

    notifier = Notifier.of(config.cloud.notify[number], None).sender
    if send and not notifier.send("Spanward: a test", "Alarms will reach this address."):
        raise InputError(f"{notifier.name} did not take a test: check the url with `apprise -vv -b test URL`")
    return f"{notifier.name} took a test" if send else f"the {notifier.name} url is well formed; --notify sends a test"
