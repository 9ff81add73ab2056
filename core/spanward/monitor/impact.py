"""An impact or earthquake is an alarm at once. The modes before and after are compared as soon as there are any."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from msgspec.structs import replace

from spanward.modal.comparison import ModeChange, compare_modes
from spanward.monitor.alarms import WORSE_BY, Finding
from spanward.monitor.state import ImpactState, Past
from spanward.times import HOUR_NS, SECOND_NS, readable
from spanward.wire.messages import IdentifiedMode, IntervalResult, ShockEvent
from spanward.words import counted

_LASTS_NS = 24 * HOUR_NS
_SAME_IMPACT_NS = HOUR_NS // 30  # Shocks closer than this are one impact.
_SAME_CALL_NS = 8 * SECOND_NS  # All nodes have told of one impact within this time, whatever their clocks say.
_INTERVALS_BEFORE, _INTERVALS_AFTER = 6, 3
_MOST_NAMED = 3
_CHANGED = 0.01
_IMPACTS_REMEMBERED = 20
_CAVEATS = dict.fromkeys(("stuck", "noisy", "glitching", "gain", "tone"), "may be the sensor's own doing") | {
    "clock": "may have come at another time"
}


@dataclass
class ImpactWatch:
    """It keeps the last six intervals with modes. A shock opens a finding, and the next three are compared with them.

    Each further shock starts the comparison again. The finding ends a day after the last, once an interval has come.
    It *calls* for attention at each impact, and again if that goes on to a peak that is much higher.

    A shock counts whatever is wrong with its sensor, and the finding says so. Only when the same faulty sensor
    rattles again, alone and no harder, is nobody called anew.
    """

    before: list[IntervalResult] = field(default_factory=list)
    after: list[IntervalResult] = field(default_factory=list)
    first_ns: int | None = None
    times_ns: list[int] = field(default_factory=list)  # The last shock of each of the latest impacts.
    impacts: int = 0
    hardest: dict[str, ShockEvent] = field(default_factory=dict)  # By node.
    suspects: dict[str, str] = field(default_factory=dict)  # By node, the fault that casts doubt on its shocks.
    calls: int = 0
    called_ns: int = 0
    called_g: float = 0.0

    def state(self) -> ImpactState:
        before_ns, after_ns = ([interval.end_ns for interval in side] for side in (self.before, self.after))
        felt = self.first_ns, [*self.times_ns], self.impacts, [*self.hardest.values()], dict(self.suspects)
        return ImpactState(before_ns, after_ns, *felt, self.calls, self.called_ns, self.called_g)

    @classmethod
    def restored(cls, state: ImpactState, past: Past, late: bool) -> ImpactWatch:
        before, after = (
            [interval for end_ns in side if (interval := past.interval(late, end_ns))]
            for side in (state.before_ns, state.after_ns)
        )
        hardest = {shock.node: shock for shock in state.hardest}
        felt = state.first_ns, [*state.times_ns], state.impacts, hardest, dict(state.suspects)
        return cls(before, after, *felt, state.calls, state.called_ns, state.called_g)

    @property
    def last_ns(self) -> int:
        return max(self.times_ns, default=0)

    def has_felt(self, shock: ShockEvent) -> bool:
        """Whether the shock is part of an impact that is known. Nodes may tell of impacts in any order."""
        return any(abs(shock.end_ns - time_ns) <= _SAME_IMPACT_NS for time_ns in self.times_ns)

    def feel(self, shock: ShockEvent, fault: str | None = None) -> None:
        """`fault` is the kind of its node's sensor alarm, if that has one."""
        is_new = not self.has_felt(shock)
        if is_new and shock.is_sequel:
            return
        rattles = fault != "clock" and fault == self.suspects.get(shock.node, "")
        if rattles and shock.peak_g <= WORSE_BY * self.hardest[shock.node].peak_g:
            self.called_g *= not is_new  # Any other node that feels it too does call.
        elif not is_new and self.called_g and abs(shock.end_ns - self.called_ns) <= _SAME_CALL_NS:
            self.called_g = max(self.called_g, shock.peak_g)
        elif is_new or shock.peak_g > WORSE_BY * self.called_g:
            self.calls, self.called_ns, self.called_g = self.calls + 1, shock.end_ns, shock.peak_g
        if fault in _CAVEATS:
            self.suspects[shock.node] = fault
        if not shock.is_sequel:
            self.impacts += is_new
            self.first_ns = min(self.first_ns or shock.end_ns, shock.end_ns)
            same_ns = [time_ns for time_ns in self.times_ns if abs(shock.end_ns - time_ns) <= _SAME_IMPACT_NS]
            others_ns = [time_ns for time_ns in self.times_ns if time_ns not in same_ns]
            self.times_ns, self.after = [*others_ns, max([shock.end_ns, *same_ns])][-_IMPACTS_REMEMBERED:], []
        held = self.hardest.get(shock.node, shock)
        hardest = shock if shock.peak_g > held.peak_g else held
        self.hardest[shock.node] = replace(hardest, clipped=shock.clipped or held.clipped)

    def covers(self, shock: ShockEvent) -> bool:
        """Whether the shock would join the alarm that is open."""
        return self.first_ns is not None and shock.end_ns - self.last_ns <= _LASTS_NS

    def take(self, interval: IntervalResult) -> None:
        if self.first_ns and self.after and interval.end_ns - self.last_ns > _LASTS_NS:
            self.first_ns, self.hardest, self.before, self.impacts, self.calls = None, {}, self.after, 0, 0
            self.times_ns, self.suspects = [], {}
        if interval.modes and (self.first_ns is None or interval.end_ns < self.first_ns):
            self.before = [*self.before, interval][-_INTERVALS_BEFORE:]
        elif self.first_ns and interval.start_ns >= self.last_ns:
            kept = [earlier for earlier in self.after if earlier.modes]
            if len(kept) < _INTERVALS_AFTER and (interval.modes or not kept):
                self.after = [*kept, interval]

    @property
    def finding(self) -> Finding | None:
        if self.first_ns is None:
            return None
        shocks = sorted(self.hardest.values(), key=lambda shock: (-shock.peak_g, shock.node))
        message = (
            f"Impact or earthquake at {readable(self.first_ns)}: inspect the structure. "
            f"{_describe_shocks(shocks)} {_describe_modes(self.before, self.after)}"
        )
        if self.impacts > 1:
            message += f" There have been {self.impacts} impacts, the last at {readable(self.last_ns)}."
        if (node := shocks[0].node) in self.suspects:
            fault = self.suspects[node]
            message += f" Node {node} has a sensor alarm ({fault}), so its shock {_CAVEATS[fault]}."
        size = 2.0 ** min(self.calls, 1000)  # Each call is news.
        return Finding("impact", tuple(shock.node for shock in shocks), message, self.first_ns, message, size)


def _describe_shocks(shocks: Sequence[ShockEvent]) -> str:
    """The hardest comes first."""
    hardest = shocks[0]
    text = f"Node {hardest.node} reached {hardest.peak_g:.3g} g on its {hardest.axis} axis, "
    if hardest.over_traffic:
        text += f"{hardest.over_traffic:.0f} times as hard as the heaviest traffic, "
    text += f"and {counted(len(shocks), 'node')} felt it."
    if clipped := [shock.node for shock in shocks if shock.clipped]:
        where = f"node {clipped[0]}" + (f" and {counted(len(clipped) - 1, 'other')}" if clipped[1:] else "")
        text += f" The signal clipped at {where}, so the true peak may be higher."
    return text


def _describe_modes(before: Sequence[IntervalResult], after: Sequence[IntervalResult]) -> str:
    if not after:
        return "The modes will be compared once a full record follows."
    comparison = compare_modes(before, after)
    changes, lost = comparison.changes, comparison.lost
    if not (changes or lost):
        return "No mode was found both before and after, so they cannot be compared."
    sentences = []
    if moved := [
        change for change in changes if change.least_change >= _CHANGED / 2 and abs(change.change) >= _CHANGED
    ]:
        sentences.append(f"the modes have changed: {_listed(moved)}, with no allowance for temperature.")
    elif changes:
        lowest = sorted(changes, key=lambda change: change.before.frequency_hz)
        subject = "no mode that is still found" if lost else "no mode"
        sentences.append(f"{subject} has clearly moved by {_CHANGED:.0%}. The lowest: {_listed(lowest)}.")
    if lost:
        more = f" and {len(lost) - _MOST_NAMED} more" if len(lost) > _MOST_NAMED else ""
        named = f"{', '.join(map(_name, lost[:_MOST_NAMED]))}{more}"
        sentences.append(f"No longer found: {named}." if sentences else f"these modes are no longer found: {named}.")
    return f"Over {counted(len(after), 'record')} since, against {len(before)} before, {' '.join(sentences)}"


def _listed(changes: Sequence[ModeChange]) -> str:
    return ", ".join(
        f"{_name(c.before)} {c.change:+.1%} ± {max((c.change_high - c.change_low) / 2, 0.001):.1%}"
        for c in changes[:_MOST_NAMED]
    )


def _name(mode: IdentifiedMode) -> str:
    """Its frequency, and the channel that moves most, which tells a sideways mode from a vertical one."""
    return f"{mode.frequency_hz:.3g} Hz ({max(mode.shape, key=lambda channel: abs(mode.shape[channel]))})"
