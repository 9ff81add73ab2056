"""The demo's simulated bridges, as a config file."""

from datetime import datetime
from typing import NamedTuple

from spanward_sim.scenario import Bridge


class DemoBridge(NamedTuple):
    name: str
    spans_m: tuple[int, ...]
    first_bending_hz: float
    nodes: int
    axes: str


DAMAGED, FAULTY = "viaduct", "rail-overpass"
FLEET = {
    DAMAGED: DemoBridge("Valley viaduct", (27, 34, 25), 3.9, 5, "xyz"),
    FAULTY: DemoBridge("Rail overpass", (22, 22), 6.1, 4, "z"),
    "river-bridge": DemoBridge("River bridge", (30, 42, 30), 2.9, 3, "z"),
    "east-ramp": DemoBridge("East ramp", (31,), 4.6, 3, "z"),
}


def config_text(ports: tuple[int, int], start: datetime, sim: str, troubles: dict[str, str]) -> str:
    """The config. `ports` are the broker's and the console's, and `troubles` has further keys for some bridges."""
    text = f"""
        data_dir = "data"
        mqtt = {{port = {ports[0]}, version = 3}}
        gateway.batch_s = 1
        cloud.console_port = {ports[1]}
        [sim]
        start = {start:%Y-%m-%dT%H:%M:%SZ}
        {sim}
    """
    for bridge_id, bridge in FLEET.items():
        placed = Bridge(spans_m=bridge.spans_m, nodes=bridge.nodes).placed_nodes()
        text += f"""
            [[structures]]
            id = "{bridge_id}"
            name = "{bridge.name} (simulated)"
            model = "{bridge_id}.safetensors"
            fresh_s = 86400  # accelerated time starts in the past
            spans_m = {list(bridge.spans_m)}
            positions_m = {{{", ".join(f"{node.id} = {node.position_m}" for node in placed)}}}
            [[sim.bridges]]
            id = "{bridge_id}"
            spans_m = {list(bridge.spans_m)}
            first_bending_hz = {bridge.first_bending_hz}
            nodes = {bridge.nodes}
            axes = "{bridge.axes}"
            weather = {{season_k = 0, day_k = 3, lag_h = 2}}  # no frost, whatever the date
            {troubles.get(bridge_id, "")}
        """
    return text
