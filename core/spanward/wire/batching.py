"""paho's client, reading and writing in batches.

paho spends nearly as long on reading a frame as the gateway on judging it. So the socket is read in large pieces, and
plain messages are taken straight from them: those at QoS 0 with no flag and no property, which ask for no answer.
paho gets every other packet, in its turn.
"""

import time
from collections.abc import Callable, Iterable
from typing import Any

import paho.mqtt.client as mqtt
from paho.mqtt.enums import MQTTErrorCode

_READ_BYTES = 1 << 16
_READS_AT_ONCE = 20  # then paho's loop gets a turn, to write and keep alive
_PLAIN_PUBLISH = 0x30


class BatchingClient(mqtt.Client):
    gather_s = 0.0  # how long messages may gather, once all have been read
    on_plain: Callable[[str, bytes], None]  # topic and payload
    on_batch: Callable[[], None]

    _channel: Any = None
    _unread = bytearray()
    _owed = 0  # bytes of the packet that paho is reading
    _reads_left = 0
    _waiting = False  # for the socket: nothing that has been read can be used yet

    def publish_plain(self, messages: Iterable[tuple[str, bytes]]) -> None:
        """Topics and payloads, in one write. As at QoS 0, they are lost without a connection."""
        stream, properties = bytearray(), bytes(self.protocol == mqtt.MQTTv5)
        for topic, payload in messages:
            body = len(name := topic.encode()).to_bytes(2) + name + properties + payload
            stream.append(_PLAIN_PUBLISH)
            self._pack_remaining_length(stream, len(body))
            stream += body
        if stream and self.is_connected():
            self._packet_queue(0, stream, 0, 0)

    def loop_read(self, max_packets: int = 1) -> MQTTErrorCode:
        if self.socket() is not self._channel:
            self._channel, self._unread, self._owed = self.socket(), bytearray(), 0
        self._reads_left, self._waiting = _READS_AT_ONCE, False
        while not (status := super().loop_read(max_packets)) and not self._waiting and self.socket() is self._channel:
            pass
        self.on_batch()
        if self._waiting and self._reads_left and self.gather_s:
            time.sleep(self.gather_s)
        return status

    def _sock_recv(self, bufsize: int) -> bytes:
        """The stream as paho sees it: without the plain messages."""
        try:
            while not (self._owed or self._pass_plain()) or not self._unread:
                if not self._reads_left:
                    raise BlockingIOError
                if not (piece := super()._sock_recv(_READ_BYTES)):
                    return b""
                self._reads_left -= 1
                self._unread += piece
        except BlockingIOError:
            self._waiting = True
            raise
        piece = bytes(self._unread[: min(bufsize, self._owed)])
        del self._unread[: len(piece)]
        self._owed -= len(piece)
        return piece

    def _pass_plain(self) -> bool:
        """Pass on the whole plain messages at the front. Returns whether a packet for paho comes next."""
        unread, start, properties = self._unread, 0, int(self.protocol == mqtt.MQTTv5)
        while not self._owed and (extent := _extent(unread, start)):
            body, end = extent
            if unread[start] == _PLAIN_PUBLISH and end - body >= 2:
                if end > len(unread):
                    break
                after = body + 2 + (unread[body] << 8 | unread[body + 1])  # the topic
                if after + properties <= end and not (properties and unread[after]):
                    self.on_plain(
                        unread[body + 2 : after].decode(errors="replace"), bytes(unread[after + properties : end])
                    )
                    start = end
                    continue
            self._owed = end - start
        del unread[:start]
        return self._owed > 0


def _extent(stream: bytearray, start: int) -> tuple[int, int] | None:
    """Where the body of the packet at `start` begins and ends, if its length has come (MQTT 5, section 1.5.5)."""
    length = shift = 0
    for body, octet in enumerate(stream[start + 1 : start + 6], start + 2):
        length |= (octet & 127) << shift
        shift += 7
        if shift > 28:  # too long a length, which paho will refuse
            return body, body
        if octet < 128:
            return body, body + length
    return None
