"""One pass over a recording, through the gateway's own windows and intervals, in bounded memory."""

from bisect import bisect_left
from collections.abc import Iterable
from dataclasses import dataclass, fields

import numpy as np

from spanward.arrays import Array, Flags, Floats, Integers
from spanward.edge.analysis import analyse
from spanward.edge.collector import IntervalCollector
from spanward.edge.decimation import decimated
from spanward.edge.windows import Windower
from spanward.learning.presets import Preset
from spanward.model.features import flat_spectrum
from spanward.model.window import Window
from spanward.recordings import Trace
from spanward.recordings.recording import Recording
from spanward.wire.messages import IntervalResult

_OVERLAP = 4  # Overlap gives a short recording enough examples. A long one is thinned again.
_MOST_WINDOWS = 20_000


@dataclass(frozen=True)
class Windows:
    """The windows of a recording, a row for each, in order of time."""

    nodes: Array
    states: Array  # The state of the structure, as a manifest names it.
    starts_ns: Integers
    ends_ns: Integers
    rates_hz: Floats
    temperatures_c: Floats  # NaN where unknown
    spectra: Floats
    coefficients: Floats  # They are empty unless the preset fixes the features.

    def __len__(self) -> int:
        return len(self.nodes)

    def __getitem__(self, rows: Flags | Integers) -> Windows:
        return Windows(*(getattr(self, field.name)[rows] for field in fields(self)))

    def split(self, share: float) -> tuple[Integers, Integers]:
        """The rows of the earlier `share` of each state and of the rest, with no sample in both."""
        later_from_ns = np.zeros(len(self), np.int64)
        for state in np.unique(self.states):
            starts_ns = self.starts_ns[self.states == state]
            later_from_ns[self.states == state] = starts_ns[min(int(len(starts_ns) * share), len(starts_ns) - 1)]
        return np.flatnonzero(self.ends_ns <= later_from_ns), np.flatnonzero(self.starts_ns >= later_from_ns)


def gather(
    traces: Iterable[Trace], preset: Preset, known: list[IntervalResult] | None = None
) -> tuple[Windows, list[IntervalResult]]:
    """The windows of healthy sensors, and the intervals. If those are already `known`, they are not analysed again."""
    windowers: dict[str, Windower] = {}
    collector = IntervalCollector()
    intervals = list(known or ())
    rows: list[tuple[object, ...]] = []
    seen, stride = 0, 1
    for trace in decimated(traces):
        if trace.node not in windowers:
            windowers[trace.node] = Windower(preset.trigger, _OVERLAP)
        for window in windowers[trace.node].push(trace):
            if seen % stride == 0 and not window.clipped:
                rows.append(
                    _row(window, preset, traces.state_at(window.start_ns) if isinstance(traces, Recording) else "")
                )
            seen += 1
            if len(rows) == _MOST_WINDOWS:
                rows, stride = rows[::2], 2 * stride
        if known is None:
            intervals += [analyse(interval, {})[0] for interval in collector.push(trace)]
    intervals += [analyse(interval, {})[0] for interval in collector.finish()]
    windows = Windows(*(map(np.array, zip(*rows, strict=True)) if rows else [np.zeros(0)] * len(fields(Windows))))
    ends_ns = [interval.end_ns for interval in intervals]
    faulty = [{health.node for health in interval.nodes if health.fault} for interval in intervals] + [set()]
    healthy = np.array(
        [
            node not in faulty[bisect_left(ends_ns, end_ns)]
            for node, end_ns in zip(windows.nodes, windows.ends_ns, strict=True)
        ],
        bool,
    )
    order = np.argsort(windows.starts_ns, kind="stable")
    return windows[order[healthy[order]]], intervals


def _row(window: Window, preset: Preset, state: str) -> tuple[object, ...]:
    return (
        window.node,
        state,
        window.start_ns,
        window.end_ns,
        window.rate_hz,
        np.nan if window.temperature_c is None else window.temperature_c,
        flat_spectrum(window),
        preset.features.coefficients(window, preset.trigger.window_s)[0] if preset.features else (),
    )
