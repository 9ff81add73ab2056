"""Slowing very fast nodes down before the analysis, so that its memory does not grow with their rate.

The filter is three moving means in a row. Their nulls lie just where the frequencies are that would fold onto a
bridge's modes. The archive still gets every sample.
"""

import math
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import numpy as np
from msgspec.structs import replace
from numpy.lib.stride_tricks import sliding_window_view

from spanward.recordings import Trace

FASTEST_HZ = 1024.0
_FINER = 16  # The mean of many counts is known more finely than one count,
_LEAST_RANGE_G = 200  # provided that 32 bits then still hold this much.


@dataclass(eq=False, slots=True)
class Decimator:
    """It gives the same samples however one node's stream is cut into frames."""

    rest: Trace | None = None  # The samples that the next output needs too.

    def push(self, trace: Trace) -> Trace | None:
        """The trace at no more than `FASTEST_HZ`, or None while it has too few samples for that."""
        if trace.rate_hz <= FASTEST_HZ:
            return trace
        factor = math.ceil(trace.rate_hz / FASTEST_HZ)
        mean = np.full(factor, 1 / factor)
        kernel = np.convolve(np.convolve(mean, mean), mean)
        if self.rest is not None and self.rest.axes == trace.axes and trace.continues(self.rest):
            before, after_gap = self.rest.counts, self.rest.after_gap
        else:
            before, after_gap = trace.counts[:1].repeat(len(kernel) - factor, axis=0), trace.after_gap
        counts = np.concatenate([before, trace.counts])
        joined = replace(trace, start_ns=trace.time_ns(-len(before)), counts=counts, after_gap=after_gap)
        outputs = (len(counts) - len(kernel)) // factor + 1
        self.rest = joined.part(outputs * factor, len(counts))
        if not outputs:
            return None
        finer = _FINER if trace.scale_g / _FINER * 2**31 >= _LEAST_RANGE_G else 1
        means = sliding_window_view(counts * float(finer), len(kernel), axis=0)[::factor] @ kernel
        return replace(
            joined,
            start_ns=joined.time_ns(len(kernel) - factor),
            rate_hz=trace.rate_hz / factor,
            counts=np.rint(means).clip(-(2**31), 2**31 - 1).astype(np.int32),
            scale_g=trace.scale_g / finer,
        )


def decimated(traces: Iterable[Trace]) -> Iterator[Trace]:
    decimators: dict[str, Decimator] = defaultdict(Decimator)
    return (slowed for trace in traces if (slowed := decimators[trace.node].push(trace)) is not None)
