"""Telling whether an event is already stored, as when two gateways serve one structure or a recording is loaded twice.

Two gateways need not cut a node's stream at the same places, so an event is a repeat if it overlaps a stored one of the
same node.
"""

from spanward.times import SECOND_NS
from spanward.wire.messages import INTERVAL_NS, IntervalResult, ShockEvent, WindowResult
from spanward_cloud.database.database import Database

_SAME_SHOCK_NS = 6 * SECOND_NS // 10
_ON_TIME_NS = SECOND_NS  # The clock of a node may make neighbours overlap by so much.


def is_repeat(database: Database, structure: str, event: WindowResult | ShockEvent | IntervalResult) -> bool:
    if isinstance(event, ShockEvent):  # A sequel only brings its shock up to date.
        near = database.shocks(structure, event.end_ns - _SAME_SHOCK_NS, event.end_ns + _SAME_SHOCK_NS)
        return not event.is_sequel and any(shock.node == event.node for shock in near)
    since_ns, until_ns = event.start_ns + _ON_TIME_NS, event.end_ns - _ON_TIME_NS
    if isinstance(event, WindowResult):
        windows = database.windows(structure, since_ns, 2 * until_ns - since_ns + 2 * _ON_TIME_NS)
        return any(row["node"] == event.node and row["start_ns"] < until_ns for row in windows)
    nodes = {health.node for health in event.nodes if health.channels or not health.fault}
    return any(
        result.start_ns < until_ns and (not nodes or any(health.node in nodes for health in result.nodes))
        for result in (
            stored.result for stored in database.intervals.during(structure, since_ns, until_ns + INTERVAL_NS)
        )
    )
