"""What a recording holds, channel by channel."""

from collections.abc import Iterable
from dataclasses import dataclass

from spanward.traces.trace import Trace


@dataclass
class Channel:
    node: str
    axis: str
    start_ns: int
    end_ns: int
    samples: int = 0
    duration_s: float = 0.0  # without the gaps
    gaps: int = 0
    mean_g: float = 0.0
    least_g: float = float("inf")
    greatest_g: float = float("-inf")
    squares: float = 0.0  # about the mean

    @property
    def rate_hz(self) -> float:
        return round(self.samples / self.duration_s, 6)

    @property
    def rms_g(self) -> float:
        return (self.squares / self.samples) ** 0.5

    @property
    def peak_g(self) -> float:
        return max(self.greatest_g - self.mean_g, self.mean_g - self.least_g)


def summarise(traces: Iterable[Trace]) -> list[Channel]:
    channels: dict[tuple[str, str], Channel] = {}
    previous: dict[tuple[str, str], Trace] = {}
    for trace in traces:
        for axis, values in zip(trace.axes, trace.acceleration_g().T, strict=True):
            key = trace.node, axis
            channel = channels.setdefault(key, Channel(*key, trace.start_ns, trace.end_ns))
            channel.gaps += key in previous and not trace.continues(previous[key])
            previous[key] = trace
            channel.start_ns = min(channel.start_ns, trace.start_ns)
            channel.end_ns = max(channel.end_ns, trace.end_ns)
            channel.duration_s += len(trace) / trace.rate_hz
            channel.least_g = min(channel.least_g, float(values.min()))
            channel.greatest_g = max(channel.greatest_g, float(values.max()))
            # Pooled about each piece's own mean: raw sums of squares would lose the vibration beside gravity.
            shift = float(values.mean()) - channel.mean_g
            share = len(trace) / (channel.samples + len(trace))
            channel.squares += float(values.var()) * len(trace) + shift**2 * channel.samples * share
            channel.mean_g += shift * share
            channel.samples += len(trace)
    return list(channels.values())
