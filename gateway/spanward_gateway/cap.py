"""Keeping the outbox under its cap. Results are small and cannot be made again, so only raw data goes."""

import logging
from collections import defaultdict
from collections.abc import Iterable, Iterator

from spanward.errors import InputError
from spanward.times import readable
from spanward.wire.frames import Frame, runs
from spanward.wire.messages import Gap, Report, encode, encode_report
from spanward.wire.packs import unpack
from spanward_gateway.outbox import Outbox, ParcelContent, Priority

log = logging.getLogger(__name__)

_DOWN_TO = 0.99  # A full outbox is cut to this share of the cap, so that one report tells of many packs.
_GAPS_PER_REPORT = 1000


def make_room(outbox: Outbox, cap_bytes: float, gateway: str) -> None:
    """Drop the oldest samples until the outbox is under its cap.

    Samples that nobody asked for go first. The cloud is told of all others, in the same transaction.
    """
    if outbox.size_bytes <= cap_bytes:
        return
    while outbox.size_bytes > _DOWN_TO * cap_bytes and outbox.drop_oldest(Priority.KEPT):
        pass
    if outbox.size_bytes <= cap_bytes:
        return
    lost: dict[str, dict[str, list[Gap]]] = defaultdict(lambda: defaultdict(list))
    while outbox.size_bytes > _DOWN_TO * cap_bytes and (dropped := outbox.drop_oldest(Priority.SAMPLES)):
        try:
            frames = unpack(dropped[1])
        except InputError as error:  # The cloud finds the gap itself, from what it holds.
            outbox.note_damage(f"{dropped[0]}: a pack that the full outbox gave up was damaged: {error}")
            continue
        for gap in _gaps(frames):
            node_gaps = lost[dropped[0]][gap.node]
            if node_gaps and abs(gap.start_ns - node_gaps[-1].end_ns) < 1e7:
                previous = node_gaps.pop()
                gap = Gap(
                    gap.node, previous.start_ns, gap.end_ns, (previous.frames or 0) + (gap.frames or 0), gap.cause
                )
            node_gaps.append(gap)
    for structure, by_node in lost.items():
        gaps = [gap for node_gaps in by_node.values() for gap in node_gaps]
        for first in range(0, len(gaps), _GAPS_PER_REPORT):
            report = Report(gateway, None, {}, [*map(encode, gaps[first : first + _GAPS_PER_REPORT])])
            outbox.put(structure, [ParcelContent(Priority.REPORT, encode_report(report))])
        for gap in gaps:
            period = f"{readable(gap.start_ns)} to {readable(gap.end_ns)}"
            log.error(
                "The outbox is full: gave up %d frames of %s node %s, %s", gap.frames, structure, gap.node, period
            )


def _gaps(frames: Iterable[Frame]) -> Iterator[Gap]:
    for run in runs(frames):
        yield Gap(run[0].trace.node, run[0].trace.start_ns, run[-1].trace.end_ns, len(run), "outbox full")
