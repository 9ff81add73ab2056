"""paho's client, reading in batches. Waking for each message, with cold caches, costs more than reading it."""

import select
import ssl
import time
from collections.abc import Callable

import paho.mqtt.client as mqtt
from paho.mqtt.enums import MQTTErrorCode

_READS_AT_ONCE = 1000  # then its loop gets a turn, to write and keep alive


class BatchingClient(mqtt.Client):
    gather_s = 0.0  # how long messages may gather, once all have been read
    on_batch: Callable[[], None]

    def loop_read(self, max_packets: int = 1) -> MQTTErrorCode:
        channel, waiting, drained = self.socket(), select.poll(), False
        if channel is None:
            return super().loop_read(max_packets)
        waiting.register(channel, select.POLLIN)
        for _ in range(_READS_AT_ONCE):
            if (status := super().loop_read(max_packets)) or self.socket() is not channel:
                break
            if drained := not (waiting.poll(0) or (isinstance(channel, ssl.SSLSocket) and channel.pending())):
                break
        self.on_batch()
        if drained and self.gather_s:
            time.sleep(self.gather_s)
        return status
