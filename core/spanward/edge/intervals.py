"""An analysis interval: up to ten minutes of a structure's nodes, each node's samples on an even grid."""

import math
from dataclasses import dataclass

import numpy as np

from spanward.arrays import Floats, stretches
from spanward.dsp.spectra import resample
from spanward.edge.buffer import mean_hundredths
from spanward.recordings import Trace
from spanward.recordings.channels import SlowReadings
from spanward.times import DATED_FROM_NS, SECOND_NS

_HIGHEST_COMMON_HZ = 128.0


@dataclass(frozen=True, eq=False)
class NodeSignal:
    node: str
    axes: str
    rate_hz: float
    values_g: Floats  # [axes, samples] from the start of the interval; NaN where missing
    range_g: float | None
    slow: SlowReadings  # Each slow channel's mean over the interval.
    rate_error: float  # The samples delivered over those that its stamps and its stated rate promise, less 1.


@dataclass(frozen=True, eq=False)
class Interval:
    start_ns: int
    end_ns: int
    nodes: list[NodeSignal]
    clock_outliers: list[str]  # Nodes that deliver data, but stamp it with quite other times.

    def on_common_grid(self) -> tuple[float, list[Floats]]:
        """A common rate, at most the slowest node's, and each node's values at that rate."""
        slowest_hz = min(node.rate_hz for node in self.nodes)
        rate_hz = slowest_hz / math.ceil(slowest_hz / _HIGHEST_COMMON_HZ)
        samples = round((self.end_ns - self.start_ns) / SECOND_NS * rate_hz)
        return rate_hz, [_resampled(node.values_g, samples) for node in self.nodes]


def _resampled(values_g: Floats, samples: int) -> Floats:
    if values_g.shape[1] == samples:
        return values_g
    result = np.full((len(values_g), samples), np.nan, np.float32)
    ratio = samples / values_g.shape[1]
    for start, stop in stretches(np.isfinite(values_g[0])):  # Each stretch goes alone, so no filter crosses a gap.
        first, last = round(start * ratio), round(stop * ratio)
        if last - first >= 100:
            mean_g = values_g[:, start:stop].mean(axis=1, keepdims=True)
            result[:, first:last] = resample(values_g[:, start:stop] - mean_g, last - first) + mean_g
    return result


def credible(times_ns: list[int]) -> list[int]:
    """The times that can be believed. Nodes that have rebooted into 1970 get no vote, unless all have."""
    return [time_ns for time_ns in times_ns if time_ns >= DATED_FROM_NS] or times_ns


def assembled(traces: list[Trace], start_ns: int, end_ns: int) -> NodeSignal:
    reference = max(reversed(traces), key=lambda trace: len(trace.axes))
    rate_hz = reference.rate_hz
    runs: list[list[Trace]] = []
    for trace in traces:
        if trace.axes == reference.axes and abs(trace.rate_hz / rate_hz - 1) < 1e-3:
            if runs and trace.continues(runs[-1][-1]):
                runs[-1].append(trace)
            else:
                runs.append([trace])
    values_g = np.full((len(reference.axes), round((end_ns - start_ns) / SECOND_NS * rate_hz)), np.nan, np.float32)
    delivered_s = stamped_s = 0.0
    for run in runs:
        target = values_g[:, round((run[0].start_ns - start_ns) / SECOND_NS * rate_hz) :]
        counts = np.concatenate([trace.counts for trace in run])[: target.shape[1]]
        target[:, : len(counts)] = counts.T * run[0].scale_g
        delivered_s += sum(len(trace) / trace.rate_hz for trace in run[:-1])
        stamped_s += (run[-1].start_ns - run[0].start_ns) / SECOND_NS
    rate_error = round(delivered_s / stamped_s - 1, 5) if stamped_s > 100 else 0.0
    return NodeSignal(
        reference.node, reference.axes, rate_hz, values_g, reference.range_g, _slow_means(traces), rate_error
    )


def _slow_means(traces: list[Trace]) -> SlowReadings:
    return {quantity: round(mean) / 100 for quantity, mean in mean_hundredths(traces).items()}
