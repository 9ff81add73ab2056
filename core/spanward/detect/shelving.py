"""Frames that wait for their survey, compressed. As they came, ten minutes of a hundred nodes would take 100 MB."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
from msgspec.structs import replace

from spanward.traces import Trace
from spanward.wire.compression import compress_noise, decompress
from spanward.wire.packs import planes_of, table_in

_ON_TIME_NS = 10_000_000


@dataclass(slots=True)
class Shelved:
    """Neighbouring frames as one."""

    first: Trace  # without its samples, and with the temperature of the whole
    samples: int
    body: bytes

    def trace(self) -> Trace:
        axes = len(self.first.axes)
        return replace(
            self.first, counts=table_in(decompress(self.body, 4 * self.samples * axes), 0, self.samples, axes)
        )


def shelved(traces: Sequence[Trace]) -> Iterator[Shelved]:
    """Frames join as long as their stamps say no more than their count does. All but the last are used."""
    first = samples = hundredths = 0
    for number, trace in enumerate(traces[:-1]):
        head, following = traces[first], traces[number + 1]
        samples += len(trace.counts)
        hundredths += round((trace.temperature_c or 0) * 100 * len(trace.counts))
        if number + 2 == len(traces) or not _joins(head, samples, following):
            celsius = None if head.temperature_c is None else hundredths / samples / 100
            counts = np.concatenate([own.counts for own in traces[first : number + 1]])
            bare = replace(head, counts=counts[:0].copy(), temperature_c=celsius)
            yield Shelved(bare, samples, compress_noise(planes_of(counts)))
            first, samples, hundredths = number + 1, 0, 0


def _joins(head: Trace, samples: int, following: Trace) -> bool:
    return (
        not following.after_gap
        and (head.axes, head.rate_hz, head.scale_g) == (following.axes, following.rate_hz, following.scale_g)
        and (head.range_g, head.temperature_c is None) == (following.range_g, following.temperature_c is None)
        and abs(following.start_ns - head.time_ns(samples)) < _ON_TIME_NS
    )
