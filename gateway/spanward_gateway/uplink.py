"""Sending the outbox. MQTT's own acknowledgement says only that a broker has a message, so it is not used."""

from collections.abc import Callable

from spanward.wire.messages import Ack
from spanward_gateway.outbox import Outbox

_IN_FLIGHT = 16
_PATIENCE_S = 3.0
_LONGEST_PATIENCE_S = 30.0


class Uplink:
    """Keeps a few batches in flight. When answers stop, it starts over with the oldest, alone."""

    def __init__(self, outbox: Outbox, send: Callable[[str, bytes], object]) -> None:
        self._outbox = outbox
        self._send = send
        self._patience_s = _PATIENCE_S
        self.start_over()

    def start_over(self) -> None:
        self._in_flight: dict[int, float] = {}  # id: when it was sent
        self._position = 0
        self._allowed = 1
        self._answered_s = 0.0

    def acknowledged(self, ack: Ack, now_s: float) -> None:
        self._outbox.free(ack.batches)
        oldest = next(iter(self._in_flight), None)
        for batch in ack.batches:
            self._in_flight.pop(batch, None)
        # Answers to later batches must not hide that an earlier one was lost.
        if oldest not in self._in_flight:
            self._answered_s = now_s
            self._allowed, self._patience_s = _IN_FLIGHT, _PATIENCE_S

    def pump(self, now_s: float) -> None:
        oldest_s = next(iter(self._in_flight.values()), now_s)
        if now_s - max(oldest_s, self._answered_s) > self._patience_s:
            self._patience_s = min(2 * self._patience_s, _LONGEST_PATIENCE_S)
            self.start_over()
        room = self._allowed - len(self._in_flight)
        for position, batch, structure, payload in self._outbox.after(self._position, max(room, 0)):
            self._send(structure, payload)
            self._in_flight[batch] = now_s
            self._position = position
