"""The one MQTT client. Its network thread only queues messages, so no fault of ours can end that thread."""

import logging
import queue
import threading
import time
from collections import Counter
from collections.abc import Sequence
from typing import Any, NamedTuple, Self

import paho.mqtt.client as mqtt
from paho.mqtt.enums import CallbackAPIVersion

from spanward.settings import Broker

log = logging.getLogger(__name__)

_INBOX_MESSAGES = 10_000


class Received(NamedTuple):
    topic: str
    payload: bytes


class Inbox:
    """Messages from any number of links, for one thread to take."""

    def __init__(self) -> None:
        self.messages: queue.SimpleQueue[Received] = queue.SimpleQueue()

    def take(self, wait_s: float, most: int = 1000) -> list[Received]:
        taken = []
        try:
            taken.append(self.messages.get(timeout=wait_s))
            while len(taken) < most:
                taken.append(self.messages.get_nowait())
        except queue.Empty:
            pass
        return taken


class Link:
    """Connects in the background, and again after any loss, for as long as its `with` block lasts."""

    def __init__(
        self,
        broker: Broker,
        client_id: str,
        inbox: Inbox | None = None,
        subscriptions: Sequence[str] = (),
        *,
        durable: bool = False,
        will: Received | None = None,
    ) -> None:
        """With `durable`, the broker keeps messages for us while we are away, up to its own limit."""
        self._broker = broker
        self._address = f"{broker.host}:{broker.port}"
        self._inbox = inbox or Inbox()
        self._subscriptions = subscriptions
        self._closing = False
        self._complained = False
        self.ready = threading.Event()  # connected and subscribed
        self.connections = 0
        self._client = mqtt.Client(CallbackAPIVersion.VERSION2, client_id, clean_session=not durable)
        self._client.reconnect_delay_set(1, 8)
        if will:
            self._client.will_set(will.topic, will.payload, qos=1, retain=True)
        self._client.on_connect = self._on_connect
        self._client.on_subscribe = self._on_subscribe
        self._client.on_connect_fail = lambda *_: self._complain("cannot be reached")
        self._client.on_disconnect = self._on_disconnect
        self._client.on_message = self._on_message

    def __enter__(self) -> Self:
        self._client.connect_async(self._broker.host, self._broker.port, keepalive=30)
        self._client.loop_start()
        return self

    def __exit__(self, *_: object) -> None:
        self._closing = True
        self._client.disconnect()
        self._client.loop_stop()

    def publish(self, topic: str, payload: bytes, *, qos: int, retain: bool = False) -> mqtt.MQTTMessageInfo:
        return self._client.publish(topic, payload, qos, retain)

    def _on_connect(self, client: mqtt.Client, _data: Any, _flags: Any, reason: Any, _properties: Any) -> None:
        if reason.is_failure:
            self._complain(f"refused the connection ({reason})")
        elif self._subscriptions:
            client.subscribe([(pattern, 1) for pattern in self._subscriptions])
        else:
            self._become_ready()

    def _on_subscribe(self, _client: Any, _data: Any, _id: int, reasons: list[Any], _properties: Any) -> None:
        for pattern, reason in zip(self._subscriptions, reasons, strict=False):
            if reason.is_failure:
                log.error("The MQTT broker at %s refused the subscription to %s", self._address, pattern)
        self._become_ready()

    def _become_ready(self) -> None:
        log.info("Connected to the MQTT broker at %s", self._address)
        self._complained = False
        self.connections += 1
        self.ready.set()

    def _on_disconnect(self, *_: Any) -> None:
        self.ready.clear()
        if not self._closing:
            self._complain("dropped the connection")

    def _complain(self, what: str) -> None:
        if not self._complained:
            log.warning("The MQTT broker at %s %s; trying until it answers", self._address, what)
        self._complained = True

    def _on_message(self, _client: Any, _data: Any, message: mqtt.MQTTMessage) -> None:
        while self._inbox.messages.qsize() >= _INBOX_MESSAGES and not self._closing:
            time.sleep(0.01)  # leaves the excess with the broker
        self._inbox.messages.put(Received(message.topic, bytes(message.payload)))


class Refusals:
    """Counts messages that could not be used, and logs them without letting one sender flood the log."""

    def __init__(self) -> None:
        self.total = 0
        self._by_topic: Counter[str] = Counter()

    def add(self, topic: str, error: Exception) -> None:
        self.total += 1
        key = topic if topic in self._by_topic or len(self._by_topic) < 1000 else "other topics"
        self._by_topic[key] += 1
        count = self._by_topic[key]
        if count <= 10 or count.bit_count() == 1:
            log.warning("Refused a malformed message on %.200r (%d so far): %.300s", topic, count, error)
