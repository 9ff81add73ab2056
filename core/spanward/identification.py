"""The modes of a whole recording, for people to read."""

from collections import Counter
from collections.abc import Iterable
from typing import Any, NamedTuple

from spanward.edge.analysis import analyse
from spanward.edge.collector import intervals_of
from spanward.errors import InputError
from spanward.modal.identify import SHORTEST_S, Identification
from spanward.modal.recurring import recurring_modes
from spanward.recordings import Trace
from spanward.times import SECOND_NS
from spanward.words import counted

_LONGEST_INTERVAL_NS = 900 * SECOND_NS  # A recording of a little over ten minutes stays in one piece.
_LEAST_PRESENCE = 0.3


class RecordingModes(NamedTuple):
    modes: list[dict[str, Any]]
    intervals: int
    richest: Identification | None  # The identification of the interval with the most modes.
    notes: list[str]
    richest_ns: int = 0  # The start of that interval.


def identify_modes(traces: Iterable[Trace]) -> RecordingModes:
    results, richest, richest_ns = [], None, 0
    for interval in intervals_of(traces, _LONGEST_INTERVAL_NS):
        result, found = analyse(interval, {})
        results.append(result)
        if found and (richest is None or len(found.modes) > len(richest.modes)):
            richest, richest_ns = found, result.start_ns
    if not results:
        raise InputError(f"modes need at least {SHORTEST_S:g} s of data")
    faults = {health.node: health.fault for result in results for health in result.nodes if health.fault}
    recurring = recurring_modes(results) if len(results) > 1 else [(mode, 1.0) for mode in results[0].modes]
    modes = [
        {
            "frequency_hz": mode.frequency_hz,
            "damping_ratio": mode.damping_ratio,
            "presence": presence,
            "strongest_at": max(mode.shape, key=mode.shape.__getitem__),
            "shape": mode.shape,
        }
        for mode, presence in recurring
        if presence >= _LEAST_PRESENCE
    ]
    notes = [f"node {node} is left out where {fault.detail}" for node, fault in faults.items()]
    wild = sum((Counter({health.node: health.masked}) for result in results for health in result.nodes), Counter[str]())
    notes += [f"node {node} has {counted(count, 'wild value')} masked" for node, count in wild.items()]
    return RecordingModes(modes, len(results), richest, notes, richest_ns)
