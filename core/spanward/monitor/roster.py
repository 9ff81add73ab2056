"""What is known of a structure's nodes apart from their intervals: who is heard, and what people have said of them."""

from collections import Counter
from collections.abc import Collection
from dataclasses import dataclass, field

from spanward.times import SECOND_NS

_STANDSTILL = 5  # So many reports with the same time.
_LONGEST_STEP_S = 120.0  # A longer step between two reports is taken for a pause.


@dataclass
class Roster:
    """Only `heard_ns` is stored with the monitor."""

    heard_ns: dict[str, int] = field(default_factory=dict)  # The end of each node's latest data.
    retired: Collection[str] = ()
    planned_s: float = 0.0  # The time from one record to the next, if people have given it.
    unanalysed_s: dict[str, float] = field(default_factory=dict)  # By node, what it has sent since its last interval.
    _repeats: Counter[str] = field(default_factory=Counter)

    def hear(self, node: str, end_ns: int) -> bool:
        """Note where a node's data now ends. Returns whether that is news, which repeats and frozen stamps are not."""
        before_ns, self.heard_ns[node] = self.heard_ns.get(node), end_ns
        if end_ns == before_ns:
            self._repeats[node] += 1
            return False
        del self._repeats[node]
        step_s = min(abs(end_ns - (before_ns or end_ns)) / SECOND_NS, _LONGEST_STEP_S)
        self.unanalysed_s[node] = self.unanalysed_s.get(node, 0) + step_s
        return True

    def stands_still(self, node: str) -> bool:
        return self._repeats[node] >= _STANDSTILL
