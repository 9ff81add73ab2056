"""Which nodes stand on which span, and which move together.

A continuous deck moves as one. In a chain of simple spans, each rings on its own at nearly its neighbours' frequency.
Nodes that share a mode also share the chance ripples on its peak, whatever their clocks say. That tells the two apart,
unless all spans are loaded alike, as by trains. Then their first peaks, which differ a little, still do.
"""

import statistics
from collections.abc import Mapping, Sequence
from functools import cached_property
from itertools import accumulate
from typing import NamedTuple

import msgspec
import numpy as np

from spanward.arrays import Floats
from spanward.dsp.profiles import decode_profile, moving_means, pattern_of, peaks_of
from spanward.names import by_length
from spanward.wire.messages import IntervalResult
from spanward.words import listed

_MOST_INTERVALS = 200
_SAME_SPAN = 0.55  # Nodes on one simple span correlate more than this.
_ONE_DECK = 0.22  # Each node of a continuous deck is linked to the rest by so much.
_OTHER_PEAK, _LONE = 0.3, 30  # In points of a profile: 0.2% and 23%.


class Geometry(NamedTuple):
    """What the config says of a structure."""

    spans_m: Sequence[float] = ()
    positions_m: Mapping[str, float] = {}

    def span_of(self, node: str) -> int | None:
        """The number of the node's span, from 1."""
        if not self.spans_m or node not in self.positions_m:
            return None
        return 1 + sum(end_m < self.positions_m[node] for end_m in accumulate(self.spans_m[:-1]))


class Span(msgspec.Struct, frozen=True):
    nodes: tuple[str, ...]
    number: int | None = None  # Without the geometry, a span is known by its nodes.

    @property
    def name(self) -> str:
        return f"span {self.number}" if self.number else f"the span of {listed(self.nodes)}"


class Layout(msgspec.Struct, frozen=True, dict=True):
    """A continuous deck of unknown geometry has no spans."""

    spans: tuple[Span, ...] = ()
    is_chain: bool = False

    @cached_property
    def _places(self) -> dict[str, int]:
        return {node: place for place, span in enumerate(self.spans) for node in span.nodes}

    def span_of(self, node: str) -> Span | None:
        return self.spans[self._places[node]] if node in self._places else None

    def place_of(self, node: str) -> str:
        """Where to look, in words."""
        if (span := self.span_of(node)) is None:
            return f"near node {node}"
        return f"{span.name}, near node {node}" if span.number else span.name

    def moving_with(self, node: str, nodes: Sequence[str]) -> Sequence[str]:
        """The nodes that move with this one. On a continuous deck they are all the `nodes`."""
        return span.nodes if self.is_chain and (span := self.span_of(node)) else nodes

    def groups(self, nodes: Sequence[str]) -> list[list[str]]:
        """These nodes, divided into those that move together."""
        groups: dict[int, list[str]] = {}
        for node in nodes:
            groups.setdefault(self._places.get(node, len(self.spans)) if self.is_chain else 0, []).append(node)
        return [groups[place] for place in sorted(groups)]

    def by_group(self, values: Mapping[str, float]) -> dict[str, float]:
        """The value that most nodes of each group reach, under the first node of its span or "" for a whole deck."""
        return {
            self.moving_with(group[0], [""])[0]: statistics.median_low(values[node] for node in group)
            for group in self.groups([*values])
        }


def learn_layout(intervals: Sequence[IntervalResult], geometry: Geometry) -> Layout:
    sample = intervals[:: 1 + len(intervals) // _MOST_INTERVALS]
    profiles = [{h.node: h.profile for h in interval.nodes if h.profile and not h.fault} for interval in sample]
    nodes = sorted({node for by_node in profiles for node in by_node}, key=by_length)
    placed = [
        Span(tuple(node for node in nodes if geometry.span_of(node) == number), number)
        for number in range(1, len(geometry.spans_m) + 1)
    ]
    if len(nodes) < 2:
        return Layout(tuple(placed))
    together = _ripple_correlations(profiles, nodes)
    groups: list[list[int]] | None = _clusters(together, "average", _SAME_SPAN)
    if len(_clusters(together, "single", _ONE_DECK)) == 1:
        groups = _by_first_peak(profiles, nodes)
    if groups is None:
        return Layout(tuple(placed))
    unplaced = [tuple(nodes[row] for row in rows if geometry.span_of(nodes[row]) is None) for rows in groups]
    return Layout((*placed, *(Span(group) for group in unplaced if group)), is_chain=True)


def _ripple_correlations(profiles: Sequence[Mapping[str, bytes]], nodes: Sequence[str]) -> Floats:
    """For each pair of nodes, how alike their profiles ripple from record to record, on the peaks of either."""
    ripples, weights = [], []
    for node in nodes:
        rows = [row for row, by_node in enumerate(profiles) if node in by_node]
        logs = np.array([decode_profile(profiles[row][node]) for row in rows])
        away = logs - logs.mean(axis=0)
        away -= moving_means(away, 1)
        ripples.append(np.zeros((len(profiles), logs.shape[1]), np.float32))
        ripples[-1][rows] = away / (np.linalg.norm(away, axis=0) + 1e-9)
        peaks = pattern_of(logs.mean(axis=0)) ** 2
        weights.append(peaks / (peaks.sum() + 1e-9))
    flat = np.reshape(ripples, (len(nodes), -1))
    on_own_peaks = (np.array(ripples) * np.array(weights, np.float32)[:, np.newaxis]).reshape(flat.shape) @ flat.T
    return (on_own_peaks + on_own_peaks.T) / 2


def _by_first_peak(profiles: Sequence[Mapping[str, bytes]], nodes: Sequence[str]) -> list[list[int]] | None:
    """The nodes of each span, if each has a lone first peak and those differ a little. A shared mode would not."""
    firsts = []
    for node in nodes:
        peaks = peaks_of(np.mean([decode_profile(by_node[node]) for by_node in profiles if node in by_node], axis=0))
        clear = [point for point, prominence in peaks if 2 * prominence > max(other for _, other in peaks)]
        if not clear or (len(clear) > 1 and clear[1] - clear[0] < _LONE):
            return None
        firsts.append(clear[0])
    order = np.argsort(firsts)
    groups = np.split(order, 1 + np.flatnonzero(np.diff(np.sort(firsts)) > _OTHER_PEAK))
    return sorted(sorted(rows.tolist()) for rows in groups) if len(groups) >= 3 and np.ptp(firsts) < _LONE else None


def _clusters(correlations: Floats, linking: str, least: float) -> list[list[int]]:
    from scipy.cluster.hierarchy import fcluster, linkage  # It is large, and a gateway learns nothing.

    distances = (1 - correlations[np.triu_indices(len(correlations), 1)]).clip(0)
    labels = fcluster(linkage(distances, linking), 1 - least, "distance")
    return [np.flatnonzero(labels == label).tolist() for label in dict.fromkeys(labels.tolist())]
