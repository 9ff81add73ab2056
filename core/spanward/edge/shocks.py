"""Impacts and earthquakes: half a second far harder than the hardest traffic, that rings on.

A block's level is its peak, but at most three times its interquartile range, which a dozen wild values do
not move. A step in the offset does move it, but only for one block, so a level counts only if the next block rings.

For each axis, the detector keeps the level of the hardest traffic. A level far above that is a shock, and `Shaking`
then follows the next minute. Any other passes through two stages before it counts as traffic, or a rising earthquake
would raise its own threshold. A shock empties those stages.

While little is known of the traffic, the threshold is higher, except after a peak of `_HARD_G`.

Where a structure is struck, the peak is sharp and the level may stay low. So a peak well above traffic, that rings, is
given too, and `Witnesses` passes it on if another node has had a shock.
"""

from dataclasses import dataclass, field

import numpy as np
from msgspec.structs import replace
from numba import njit

from spanward.arrays import Floats, Integers
from spanward.edge.shaking import ONSET_BLOCKS, PEAK_PER_RANGE, Shaking, columns_of
from spanward.edge.state import ShockState, StoredTrace
from spanward.recordings import Trace
from spanward.times import SECOND_NS
from spanward.wire.messages import ShockEvent

BLOCK_S = 0.5
_OVER_TRAFFIC = 3.0
_LEAST_G = 0.01
# Until a day has passed, the heaviest lorry so far may be no lorry at all.
_LEAST_G_AT_FIRST = 0.25
_FIRST_S = 86_400.0
_HARD_G = 0.5
_LEAST_G_IF_HARD = 0.1
_MOST_TAUGHT_AT_ONCE_G = 0.1
_BLOCKS_PER_STAGE = 60
_BLOCKS_KEPT = ONSET_BLOCKS + 10  # The reading at rest is taken from the five seconds before a shock.
_SAME_SHOCK_NS = 60 * SECOND_NS  # What follows a gap belongs to a shock only if it comes this soon.
# The rows of the levels: the hardest traffic, two stages on their way to it, a block that waits for its ringing, the
# peaks of that block and of the one before, and the hardest level that has come once.
_TRAFFIC, _OLDER, _NEWER, _WAITING, _PEAK, _EARLIER_PEAK, _ONCE = range(7)
_NOTHING, _HIGH_PEAK, _SHOCK = range(3)


def block_samples(rate_hz: float) -> int:
    """The samples in a block. The sensor checks use the same blocks, so the levels they learn mean the same here."""
    return max(8, round(BLOCK_S * rate_hz))


@dataclass(eq=False, slots=True)
class ShockDetector:
    """The detector of one node's shocks."""

    _levels_g: Floats = field(default_factory=lambda: np.zeros((7, 3)))
    _blocks_seen: int = 0
    _shaking: Shaking | None = None
    _previous: Trace | None = None
    _recent: Integers | None = None  # The last few whole blocks, and the samples that did not fill one.
    _first_ns: int | None = None
    _has_baseline: bool = False
    _block: int = 0
    _columns: Integers = field(default_factory=lambda: np.arange(3))

    def state(self) -> ShockState:
        return ShockState(
            levels_g=self._levels_g.tolist(),
            blocks_seen=self._blocks_seen,
            shaking=self._shaking.state() if self._shaking else None,
            block_samples=self._block,
            latest=None if self._previous is None else StoredTrace.of(self._previous),
            recent=b"" if self._recent is None else self._recent.astype("<i4").tobytes(),
            first_ns=self._first_ns,
            has_baseline=self._has_baseline,
        )

    @classmethod
    def restored(cls, state: ShockState) -> ShockDetector:
        detector = cls(_first_ns=state.first_ns, _has_baseline=state.has_baseline, _block=state.block_samples)
        detector._levels_g[:], detector._blocks_seen = state.levels_g, state.blocks_seen
        detector._shaking = Shaking.restored(state.shaking) if state.shaking else None
        if state.latest:
            detector._previous, detector._columns = state.latest.trace(), columns_of(state.latest.axes)
            detector._recent = replace(state.latest, counts=state.recent).trace().counts if state.recent else None
        return detector

    def set_baseline(self, traffic_g: dict[str, float]) -> None:
        """`traffic_g` gives, by axis, the hardest level seen in commissioning."""
        self._has_baseline |= bool(traffic_g)
        self._learn(np.array([traffic_g.get(axis, 0.0) for axis in "xyz"]))

    def for_late_frames(self) -> ShockDetector:
        """Another detector, which knows the same traffic."""
        other = ShockDetector(
            _blocks_seen=self._blocks_seen, _first_ns=self._first_ns, _has_baseline=self._has_baseline
        )
        other._learn(self._levels_g[_TRAFFIC])
        return other

    def push(self, trace: Trace) -> tuple[list[ShockEvent], list[ShockEvent]]:
        """The node's shocks with their sequels, and its other high peaks."""
        previous, self._previous = self._previous, trace
        if self._first_ns is None:
            self._first_ns = trace.start_ns
        if previous is None or previous.axes != trace.axes or not trace.continues(previous):
            self._start_run(trace)
        counts = np.ascontiguousarray(
            trace.counts if self._recent is None else np.concatenate([self._recent, trace.counts])
        )
        block, carried = self._block, len(counts) - len(trace.counts)
        known_from_s = -np.inf if self._has_baseline else _FIRST_S - (trace.start_ns - self._first_ns) / SECOND_NS
        known_from = known_from_s * trace.rate_hz + carried - 0.5
        shocks, peaks, end = [], [], carried - carried % block
        while end + block <= len(counts):
            if self._shaking:
                end, found = end + block, _SHOCK
            else:
                end, self._blocks_seen, found = _scan(
                    counts, end, trace.scale_g, block, self._columns, known_from, self._levels_g, self._blocks_seen
                )
            if found == _NOTHING:
                break
            recent = replace(trace, counts=counts[max(end - _BLOCKS_KEPT * block, 0) : end])
            end_ns = _whole_ms(trace.time_ns(end - carried))
            if found == _SHOCK and (shock := self._follow(recent, end_ns)):
                shocks.append(shock)
            elif found == _HIGH_PEAK and (peak := self._begin(recent, end_ns).take(recent, block, end_ns)):
                peaks.append(peak)
        self._recent = counts[max(end - _BLOCKS_KEPT * block, 0) :].copy()
        return shocks, peaks

    def _start_run(self, trace: Trace) -> None:
        self._levels_g[_WAITING:_ONCE] = 0
        self._recent, self._block, self._columns = None, block_samples(trace.rate_hz), columns_of(trace.axes)
        if self._shaking and abs(trace.start_ns - self._shaking.began_ns) > _SAME_SHOCK_NS:
            self._shaking = None

    def _begin(self, recent: Trace, end_ns: int) -> Shaking:
        return Shaking.begun(recent, self._block, end_ns, self._levels_g[_TRAFFIC].copy())

    def _follow(self, recent: Trace, end_ns: int) -> ShockEvent | None:
        self._shaking = self._shaking or self._begin(recent, end_ns)
        shock = self._shaking.take(recent, self._block, end_ns)
        self._blocks_seen += 1
        if self._shaking.is_over:
            self._learn(self._shaking.lasting_g)
            self._shaking = None
        return shock

    def _learn(self, traffic_g: Floats) -> None:
        self._levels_g[_TRAFFIC] = np.maximum(self._levels_g[_TRAFFIC], traffic_g)


def _whole_ms(time_ns: int) -> int:
    return (time_ns + 1000) // 1_000_000 * 1_000_000


@njit(cache=True)
def _scan(
    counts: Integers,
    first: int,
    scale_g: float,
    block: int,
    columns: Integers,
    known_from: float,
    levels_g: Floats,
    blocks_seen: int,
) -> tuple[int, int, int]:
    """Go through the blocks from sample `first`. Returns where it stopped, the blocks seen, and what it found there."""
    end, found = first, _NOTHING
    while end + block <= len(counts) and found == _NOTHING:
        start, end, blocks_seen = end, end + block, blocks_seen + 1
        if blocks_seen % _BLOCKS_PER_STAGE == 0:
            _advance_stages(levels_g)
        for column, axis in enumerate(columns):
            values = counts[start:end, column]
            traffic_g, waiting_g = levels_g[_TRAFFIC, axis], levels_g[_WAITING, axis]
            peak_g = levels_g[_PEAK, axis]
            is_hard = max(peak_g, levels_g[_EARLIER_PEAK, axis]) >= _HARD_G
            levels_g[_EARLIER_PEAK, axis] = peak_g
            low = high = values[0]
            for value in values:
                low, high = min(low, value), max(high, value)
            swing_g = (float(high) - float(low)) * scale_g / 2
            if swing_g <= traffic_g and not (waiting_g or peak_g):
                continue
            ordered = np.sort(values)
            range_g = (float(ordered[3 * block // 4]) - float(ordered[block // 4])) * scale_g
            level_g, middle = min(swing_g, PEAK_PER_RANGE * range_g), float(ordered[block // 2])
            reach_g = max(high - middle, middle - low) * scale_g
            levels_g[_WAITING, axis] = level_g if level_g > traffic_g else 0.0
            is_high = reach_g > (max(2 * traffic_g, _LEAST_G) if traffic_g else _LEAST_G_AT_FIRST)
            levels_g[_PEAK, axis] = reach_g if is_high else 0.0
            if peak_g and level_g > peak_g / 30:
                found = _HIGH_PEAK
            if level_g <= 0.1 * waiting_g:
                continue
            if waiting_g <= _threshold_g(levels_g[:, axis], blocks_seen, start - block >= known_from, is_hard):
                levels_g[_NEWER, axis] = max(levels_g[_NEWER, axis], waiting_g)
            elif level_g > 0.5 * traffic_g:
                levels_g[_OLDER:_ONCE] = 0
                return end, blocks_seen, _SHOCK
    return end, blocks_seen, found


@njit(cache=True)
def _threshold_g(levels_g: Floats, blocks_seen: int, knows_traffic: bool, is_hard: bool) -> float:
    """The level above which a block is a shock, given one axis's levels."""
    traffic_g = levels_g[_TRAFFIC]
    if not traffic_g and blocks_seen <= 2 * _BLOCKS_PER_STAGE:  # Nothing has passed through the stages yet.
        so_far_g = min(max(levels_g[_OLDER], levels_g[_NEWER]), _MOST_TAUGHT_AT_ONCE_G)
        return max(_LEAST_G_IF_HARD, _OVER_TRAFFIC * so_far_g) if is_hard else np.inf
    if knows_traffic:
        return max(_LEAST_G, _OVER_TRAFFIC * traffic_g)
    if is_hard:
        return max(_LEAST_G_IF_HARD, _OVER_TRAFFIC * traffic_g)
    return max(_LEAST_G_AT_FIRST, (_OVER_TRAFFIC + 30 / (1 + blocks_seen / 240)) * traffic_g)


@njit(cache=True)
def _advance_stages(levels_g: Floats) -> None:
    """The older stage becomes traffic. A level that could hide a hard shock does so only when it comes again."""
    for axis in range(3):
        traffic_g, older_g, newer_g = levels_g[:_WAITING, axis]
        once_g = levels_g[_ONCE, axis]
        levels_g[_TRAFFIC, axis] = max(traffic_g, min(older_g, max(once_g, _MOST_TAUGHT_AT_ONCE_G)))
        if older_g > max(once_g, _MOST_TAUGHT_AT_ONCE_G):  # The newer stage may hold more of the same event.
            levels_g[_ONCE, axis], newer_g = max(older_g, newer_g), min(newer_g, _MOST_TAUGHT_AT_ONCE_G)
        levels_g[_OLDER, axis], levels_g[_NEWER, axis] = newer_g, 0.0
