"""Telling one structure's nodes which frames they need no longer hold.

After an outage, every node has a backlog. A node sends only so far beyond its last receipt, so holding back the
leader's receipt keeps them abreast, and the missed hours are analysed as if they had come live. The rules:

- A receipt covers all frames up to its sequence number. A live node gets one after `_UNHURRIED_S`.
- A node that is owed for `_BURST_FRAMES` is catching up. It gets its receipt at once, unless it leads.
- It leads if its data is more than `_LEAD_NS` ahead of a node that is awaited.
- A node is awaited if it was catching up within `_BUSY_S`. When frames resume after a silence of the whole structure,
  each node that sent before it and has not yet returned is awaited too, for `_RETURN_S`. A silence that the held
  receipts cause does not count, so a dead node is awaited only once.
- No receipt is held back for more than `_LONGEST_WAIT_S`.
"""

import math
from collections import Counter
from collections.abc import Iterator

from spanward.edge.pipeline import Pipeline
from spanward.times import SECOND_NS
from spanward.wire.frames import Frame

_BURST_FRAMES = 8  # A node that has sent so many without a receipt is catching up.
_UNHURRIED_S = 1.8  # After this wait, one receipt serves for several frames.
_BUSY_S = 3.0
_LEAD_NS = 30 * SECOND_NS
_RETURN_S = 15.0  # After an outage, the other nodes have this long to come back too.
_LONGEST_WAIT_S = 10.0  # This limit keeps one node from stopping another.


class Receipts:
    def __init__(self) -> None:
        self.hurried = False  # Some node can send no more until it has a receipt.
        self._owed: dict[str, tuple[int, int, float]] = {}  # By node: boot, sequence, and since when it is owed.
        self._frames_owed: Counter[str] = Counter()
        self._heard_s: dict[str, float] = {}
        self._catching_up_s: dict[str, float] = {}
        self._latest_s = self._resumed_s = self._resumed_before_s = self._held_back_s = -math.inf

    def owe(self, frame: Frame, sequence: int, now_s: float) -> None:
        node = frame.trace.node
        if now_s - max(self._latest_s, self._held_back_s) > _BUSY_S:
            self._resumed_before_s, self._resumed_s = self._resumed_s, now_s
        self._latest_s = self._heard_s[node] = now_s
        self._owed[node] = frame.boot, sequence, self._owed[node][2] if node in self._owed else now_s
        self._frames_owed[node] += 1
        if self._frames_owed[node] >= _BURST_FRAMES:
            self._catching_up_s[node], self.hurried = now_s, True

    def due(self, pipeline: Pipeline, now_s: float) -> Iterator[tuple[str, int, int]]:
        """Yield the node, boot and sequence of each receipt that is due. Every frame taken must be on disk by now."""
        self.hurried = False
        if not any(
            now_s - owed[2] >= _UNHURRIED_S or self._frames_owed[node] >= _BURST_FRAMES
            for node, owed in self._owed.items()
        ):
            return
        ends_ns = {name: node.sequences.end_ns for name, node in pipeline.nodes.items()}
        rearmost_ns = min(
            (end_ns for node, end_ns in ends_ns.items() if self._is_awaited(node, now_s)), default=math.inf
        )
        for node, (boot, sequence, since_s) in list(self._owed.items()):
            if self._frames_owed[node] < _BURST_FRAMES and now_s - since_s < _UNHURRIED_S:
                continue
            leads = self._frames_owed[node] >= _BURST_FRAMES and ends_ns.get(node, 0) > rearmost_ns + _LEAD_NS
            self._held_back_s = now_s if leads else self._held_back_s
            if not leads or now_s - since_s > _LONGEST_WAIT_S:
                del self._owed[node], self._frames_owed[node]
                self._catching_up_s[node] = now_s if leads else self._catching_up_s.get(node, -math.inf)
                yield node, boot, sequence

    def _is_awaited(self, node: str, now_s: float) -> bool:
        is_away = self._resumed_before_s <= self._heard_s.get(node, -math.inf) < self._resumed_s
        may_return = is_away and now_s - self._resumed_s < _RETURN_S
        return may_return or now_s - self._catching_up_s.get(node, -math.inf) < _BUSY_S
