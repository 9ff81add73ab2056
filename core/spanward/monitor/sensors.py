"""A node's fault becomes an alarm once it persists. Its data is left out from the first interval that shows it."""

from collections import Counter
from dataclasses import dataclass, field

from spanward.monitor.alarms import Finding
from spanward.monitor.state import SensorState
from spanward.times import HOUR_NS, SECOND_NS, readable
from spanward.wire.messages import INTERVAL_NS, Fault

_REMEMBERED = 6
_UNMISTAKABLE = {"silent": 1, "stuck": 2, "clipped": 2, "glitching": 2}  # So many intervals must show it.
_OTHERWISE = 4
_LONGEST_PAUSE_NS = 25 * HOUR_NS
_PAUSES_REMEMBERED = 8
_CONTINUOUS_NS = 2 * HOUR_NS  # A node that has recorded for so long has no duty cycle.
_LEAST_SILENCE_NS = HOUR_NS // 2


@dataclass
class SensorWatch:
    """It follows one node's last six intervals.

    A fault in enough of them is a finding, which ends when none of them has one. A node is silent once it has missed
    intervals for longer than its own schedule explains, while another has had two. That ends as soon as it is back.
    """

    seen_ns: int  # The start of the last interval that it was in.
    spacing_ns: int = 2 * HOUR_NS  # The time between its intervals, since nodes may keep their own schedules.
    recent: list[tuple[int, Fault | None]] = field(default_factory=list)
    finding: Finding | None = None
    judged_ns: int = 0  # The end of the last interval in which it helped to judge the structure.
    pauses_ns: list[int] = field(default_factory=list)  # The latest spacings that held a pause.
    resumed_ns: int = 0  # When the last of them ended.

    def state(self) -> SensorState:
        schedule = self.judged_ns, [*self.pauses_ns], self.resumed_ns
        return SensorState(self.seen_ns, self.spacing_ns, [*self.recent], self.finding, *schedule)

    @classmethod
    def restored(cls, state: SensorState) -> SensorWatch:
        schedule = state.judged_ns, [*state.pauses_ns], state.resumed_ns
        return cls(state.seen_ns, state.spacing_ns, [*state.recent], state.finding, *schedule)

    def see(self, start_ns: int) -> None:
        """Note that the node was in an interval, and learn its schedule."""
        spacing_ns = min(start_ns - self.seen_ns, _LONGEST_PAUSE_NS)
        if spacing_ns > 0 and not self.is_silent:
            self.spacing_ns = spacing_ns
        if spacing_ns > 1.1 * INTERVAL_NS and self.recent:
            self.pauses_ns, self.resumed_ns = [*self.pauses_ns, spacing_ns][-_PAUSES_REMEMBERED:], start_ns
        elif start_ns - self.resumed_ns > _CONTINUOUS_NS:
            self.pauses_ns = []
        self.seen_ns = start_ns

    def take(self, node: str, fault: Fault | None, start_ns: int) -> None:
        """Take in an interval that the node was in."""
        self.see(start_ns)
        if self.is_silent:
            self.recent = []
        self._note(node, fault, start_ns)

    def miss(self, node: str, start_ns: int, planned_s: float) -> None:
        """Take in an interval that it has missed. `planned_s` is the structure's duty cycle, if that is given."""
        usual_ns = max(self.spacing_ns, max(self.pause_s, planned_s) * SECOND_NS)
        if start_ns - self.seen_ns > max(_LEAST_SILENCE_NS, 1.5 * usual_ns):
            self.recent = []
            self._note(node, Fault("silent", "it is silent"), self.seen_ns)

    def _note(self, node: str, fault: Fault | None, since_ns: int) -> None:
        self.recent = [*self.recent, (since_ns, fault)][-_REMEMBERED:]
        faults = [(time_ns, fault) for time_ns, fault in self.recent if fault]
        if not faults:
            self.finding = None
            return
        kind, count = Counter(fault.kind for _, fault in faults).most_common(1)[0]
        if count >= _UNMISTAKABLE.get(kind, _OTHERWISE) or len(faults) > _OTHERWISE:
            detail = next(fault.detail for _, fault in reversed(faults) if fault.kind == kind)
            since_ns = self.finding.since_ns if self.finding else faults[0][0]
            message = f"Check the sensor at node {node}: {detail}, since {readable(since_ns)}. Its data is left out."
            self.finding = Finding("sensor", (node,), message, since_ns, kind)

    @property
    def is_silent(self) -> bool:
        return self.finding is not None and self.finding.key == "silent"

    @property
    def pause_s(self) -> float:
        """The time from one of its records to the next, if it rests between them. One outage is not a habit."""
        return sorted(self.pauses_ns)[-2] / SECOND_NS if len(self.pauses_ns) >= 2 else 0.0

    @property
    def fault(self) -> Fault | None:
        """The fault in its latest interval."""
        return self.recent[-1][1] if self.recent else None
