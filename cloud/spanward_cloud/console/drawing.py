"""A structure span by span: where its nodes sit, and the evidence that points at each span."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import accumulate

from spanward.indicators import of_frequencies
from spanward.indicators.spans import Geometry
from spanward.model import Model
from spanward.monitor.assessment import is_structural
from spanward_cloud.console.views import NodeView, StructureView
from spanward_cloud.status.snapshot import StructureStatus

_WIDTH_PX, _LEAST_SPAN_PX = 300, 104  # Those of the narrowest drawing.
_LETTER_PX, _MARGIN_PX, _MOST_LETTERS = 8, 8, 8


@dataclass
class PlacedNode:
    node: NodeView
    share: float  # How far along its span it sits.
    lane: int  # Its row, counted outward from the deck, so that no node hides another.


@dataclass
class SpanView:
    number: int | None  # None stands for the nodes that have no span.
    length_m: float | None
    evidence: float | None  # 1 is the alarm limit. None means that it cannot be told at present.
    least_px: int
    left: list[PlacedNode]  # A node with no edge is among these.
    right: list[PlacedNode]


def spans_of(current: StructureStatus, model: Model | None) -> list[SpanView]:
    structure, view = current.structure, StructureView.of(current)
    geometry, by_span = (
        Geometry(structure.spans_m, structure.positions_m),
        defaultdict[int | None, list[NodeView]](list),
    )
    for node in view.nodes:
        by_span[geometry.span_of(node.node)].append(node)
    evidence = defaultdict[str, float](float)
    for name, value in _evidence_at_nodes(current, model) if model and view.evidence is not None else ():
        evidence[name] = max(evidence[name], value)

    def span(number: int | None, length_m: float | None, shares: list[float], least_px: int) -> SpanView:
        nodes = by_span[number]
        highest = max((evidence[node.node] for node in nodes if node.node in evidence), default=None)
        placed = [*zip(nodes, shares, strict=True)]
        edges = ([pair for pair in placed if (pair[0].edge == "right") == is_right] for is_right in (False, True))
        return SpanView(number, length_m, highest, least_px, *(_in_lanes(edge, least_px) for edge in edges))

    spans, whole_m = [], sum(structure.spans_m)
    starts_m = accumulate(structure.spans_m, initial=0.0)
    for number, (start_m, length_m) in enumerate(zip(starts_m, structure.spans_m, strict=False), start=1):
        shares = [((node.position_m or 0) - start_m) / length_m for node in by_span[number]]
        spans.append(span(number, length_m, shares, max(round(_WIDTH_PX * length_m / whole_m), _LEAST_SPAN_PX)))
    if count := len(by_span[None]):
        spans.append(span(None, None, [(place + 0.5) / count for place in range(count)], _WIDTH_PX))
    return spans


def _evidence_at_nodes(current: StructureStatus, model: Model) -> Iterator[tuple[str, float]]:
    """Each series' evidence, with the node that it is of, or at which its mode is strongest."""
    modes = {each.name: each.learned(model.baseline).named for each in of_frequencies(model.baseline)}
    for name, indication in current.status.assessment.indications.items():
        for series, evidence in indication.by_series.items() if is_structural(name) else ():
            yield mode.node if (mode := modes.get(name, {}).get(series)) else series, evidence


def _in_lanes(nodes: list[tuple[NodeView, float]], width_px: int) -> list[PlacedNode]:
    """The nodes, which are in order along the span, each in the first lane that has room."""
    placed, ends_px = [], list[float]()
    for node, share in nodes:
        size_px = _LETTER_PX * min(len(node.node), _MOST_LETTERS) + _MARGIN_PX
        start_px = share * (width_px - size_px)
        lane = next((lane for lane, end_px in enumerate(ends_px) if end_px <= start_px), len(ends_px))
        ends_px[lane : lane + 1] = [start_px + size_px]
        placed.append(PlacedNode(node, round(share, 4), lane))
    return placed
