"""The one MQTT client. Its network thread only queues messages, so no fault of ours can end that thread.

The rules of a `Link`:
- It is `ready` from when the broker has accepted it and answered its subscriptions until the connection is lost.
- After any failure it tries again, 1 to 8 s later. `problem` says what is wrong, and is logged when it changes.
- The network thread refuses a message that is too large, drops one that `admit` rejects, and queues the rest. The
  owner's thread calls `wait` and `take`.
- While the queue is full the network thread stops reading, which leaves the excess with the broker.
"""

import logging
import ssl
import sys
import threading
import time
from collections import deque
from collections.abc import Callable, Iterable, Sequence
from typing import Any, NamedTuple, Self

import paho.mqtt.client as mqtt
from paho.mqtt.enums import CallbackAPIVersion
from paho.mqtt.packettypes import PacketTypes
from paho.mqtt.properties import Properties
from paho.mqtt.subscribeoptions import SubscribeOptions

from spanward.errors import InputError
from spanward.settings import Broker
from spanward.wire.batching import BatchingClient
from spanward.wire.refusals import Refusals

log = logging.getLogger(__name__)
# Only paho's log says why a broker broke off a TLS session, as it does over a client's certificate.
_paho_log = log.getChild("paho")
_paho_log.addFilter(lambda record: "ALERT" in record.getMessage())

_MOST_QUEUED_BYTES = 32 << 20
_BYTES_PER_MESSAGE = 300  # the memory that a queued message takes, beside its payload
_BACKLOG_MESSAGES = 50  # With so many queued, the owner is behind, and `wait` returns at once.
_SESSION_S = 7 * 86400


class Received(NamedTuple):
    topic: str
    payload: bytes


class Link:
    """A connection to a broker, made in the background and again after any loss, while its `with` block lasts."""

    def __init__(
        self,
        broker: Broker,
        user: str,
        subscriptions: Sequence[str] = (),
        *,
        largest_bytes: int = 1 << 20,
        admit: Callable[[Received], bool] = lambda _: True,
        session: bool = True,
        backlog: bool = False,
        will: Received | None = None,
        client_id: str | None = None,
    ) -> None:
        """With `session`, the broker keeps messages for us between connections, and with `backlog` between runs."""
        self.ready = threading.Event()  # connected and subscribed
        self.problem: str | None = None  # why the link is not ready
        self.connections = 0
        self.refusals = Refusals()
        self._broker = broker
        self._role = user
        self._name = "The MQTT broker at {}:{}".format(*broker.address)
        self._subscriptions = subscriptions
        self._largest_bytes = largest_bytes
        self._admit = admit
        self._session = session
        self._backlog = backlog
        self._closing = False
        self._arrived = threading.Event()
        self._queue: deque[Received] = deque()
        self._bytes_in = self._bytes_out = 0  # Each counter is written by one thread only, so needs no lock.
        self._published: dict[int, str] = {}  # topics by message id, for naming one that is denied
        self._client = BatchingClient(
            CallbackAPIVersion.VERSION2,
            client_id or f"spanward-{user}",
            clean_session=None if broker.version == 5 else not backlog,
            protocol=mqtt.MQTTv5 if broker.version == 5 else mqtt.MQTTv311,
        )
        self._client.on_batch = self._arrived.set
        self._client.reconnect_delay_set(1, 8)
        self._user, password = broker.login(user)
        self._client.username_pw_set(self._user, password)
        if broker.uses_tls:
            self._client.tls_set_context(_tls_context(broker))
        if will:
            self._client.will_set(will.topic, will.payload, qos=1, retain=True)
        self._client.enable_logger(_paho_log)
        self._client.on_connect = self._on_connect
        self._client.on_subscribe = self._on_subscribe
        self._client.on_connect_fail = self._on_connect_fail
        self._client.on_disconnect = self._on_disconnect
        self._client.on_plain = self._receive
        self._client.on_message = lambda _, __, message: self._receive(message.topic, bytes(message.payload))

    def __enter__(self) -> Self:
        options: dict[str, Any] = {}
        if self._broker.version == 5:
            options["properties"] = properties = Properties(PacketTypes.CONNECT)  # type: ignore[no-untyped-call]
            properties.MaximumPacketSize = self._largest_bytes + 1000
            properties.SessionExpiryInterval = _SESSION_S if self._session else 0
            options["clean_start"] = False if self._backlog else mqtt.MQTT_CLEAN_START_FIRST_ONLY
        self._client.connect_async(*self._broker.address, keepalive=30, **options)
        self._client.loop_start()
        return self

    def __exit__(self, *_: object) -> None:
        self._closing = True
        self._client.disconnect()
        self._client.loop_stop()

    def wait(self, most_s: float, gather_s: float = 0.0) -> None:
        """Wait until messages have been read. The next then have `gather_s` to become a batch, which is cheaper."""
        self._client.gather_s = gather_s
        if len(self._queue) < _BACKLOG_MESSAGES:
            self._arrived.wait(most_s)
        self._arrived.clear()

    def take(self, most: int = 1000) -> list[Received]:
        taken = [self._queue.popleft() for _ in range(min(most, len(self._queue)))]
        self._bytes_out += sum(len(message.payload) + _BYTES_PER_MESSAGE for message in taken)
        return taken

    def publish(self, topic: str, payload: bytes, *, qos: int = 0, retain: bool = False) -> mqtt.MQTTMessageInfo:
        """Publish one message. Only at QoS 1 does a broker say that it has denied it."""
        if qos:  # The callback is set only when needed, as paho spends as long on calling it as on sending.
            self._client.on_publish = self._on_publish
        sent = self._client.publish(topic, payload, qos, retain)
        if qos:
            self._published[sent.mid] = topic
        return sent

    def publish_many(self, messages: Iterable[tuple[str, bytes]]) -> None:
        """Publish pairs of topic and payload, at QoS 0."""
        self._client.publish_plain(messages)

    def _on_connect(self, client: mqtt.Client, _data: Any, _flags: Any, reason: Any, _properties: Any) -> None:
        if reason in ("Not authorized", "Bad user name or password"):
            who = f"user {self._user}: check its password" if self._user else "a client with no username"
            self._report_problem(f"does not let in {who} ({reason})")
        elif reason.is_failure:
            self._report_problem(f"refused the connection ({reason})")
        elif not self._subscriptions:
            self._become_ready()
        elif self._broker.version == 5:  # a retained model need not cross a metered link at every reconnection
            once = SubscribeOptions(qos=1, retainHandling=SubscribeOptions.RETAIN_SEND_IF_NEW_SUB)
            client.subscribe([(pattern, once) for pattern in self._subscriptions])
        else:
            client.subscribe([(pattern, 1) for pattern in self._subscriptions])

    def _on_subscribe(self, _client: Any, _data: Any, _id: int, reasons: list[Any], _properties: Any) -> None:
        for pattern, reason in zip(self._subscriptions, reasons, strict=False):
            if reason.is_failure:
                log.error("%s refused the subscription to %s (%s)", self._name, pattern, reason)
        self._become_ready()

    def _become_ready(self) -> None:
        log.info("Connected to the MQTT broker at %s:%d as %s", *self._broker.address, self._user or self._role)
        self.problem = None
        self.connections += 1
        self.ready.set()

    def _on_connect_fail(self, *_: Any) -> None:
        error = sys.exception()  # paho calls this from its except block, and does not pass it on
        if isinstance(error, ssl.SSLCertVerificationError):
            self._report_problem(
                f"has a certificate that is not trusted ({error.verify_message}): check ca_file and host"
            )
        elif isinstance(error, ssl.SSLError | ConnectionResetError) and self._broker.uses_tls:
            self._report_problem(f"did not agree on TLS ({error}): check port, tls and cert_file")
        else:
            self._report_problem(f"cannot be reached ({getattr(error, 'strerror', None) or error})")

    def _on_disconnect(self, _client: Any, _data: Any, _flags: Any, reason: Any, _properties: Any) -> None:
        was_ready = self.ready.is_set()
        self.ready.clear()
        if reason == "Session taken over":
            self._report_problem(f"dropped the connection, as another client has the id {self._role}")
        elif was_ready and not self._closing:
            self._report_problem("dropped the connection")
        elif not self._closing and "let in" not in (self.problem or ""):
            self._report_problem("hung up at once: check tls and cert_file, or set version = 3 if it lacks MQTT 5")

    def _on_publish(self, _client: Any, _data: Any, message_id: int, reason: Any, _properties: Any) -> None:
        topic = self._published.pop(message_id, "a topic")
        if reason.is_failure:
            self.refusals.add(topic, f"the broker does not let {self._user or 'us'} publish there ({reason})")

    def _report_problem(self, description: str) -> None:
        if self.problem != (problem := f"{self._name} {description}"):
            log.warning("%s; trying again", problem)
        self.problem = problem

    def _receive(self, topic: str, payload: bytes) -> None:
        if len(payload) > self._largest_bytes:
            self.refusals.add(topic, f"it is larger than {self._largest_bytes:,} bytes")
        elif self._admit(received := Received(topic, payload)):
            while self._bytes_in - self._bytes_out > _MOST_QUEUED_BYTES and not self._closing:
                time.sleep(0.01)  # leaves the excess with the broker
            self._bytes_in += len(payload) + _BYTES_PER_MESSAGE
            self._queue.append(received)


def _tls_context(broker: Broker) -> ssl.SSLContext:
    """A context that verifies the broker's certificate and name. No setting turns that off."""
    try:
        context = ssl.create_default_context(cafile=broker.ca_file)
    except OSError as error:
        raise InputError(f"ca_file {broker.ca_file} is not a readable PEM certificate ({error.strerror})") from error
    if broker.cert_file:
        try:
            context.load_cert_chain(broker.cert_file, broker.key_file, password="")
        except OSError as error:
            problem = f"cert_file {broker.cert_file} and its key are not a readable, unencrypted PEM pair"
            raise InputError(f"{problem} ({error.strerror})") from error
    return context
