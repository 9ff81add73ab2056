"""The demo's simulated bridges, as a config file."""

from datetime import datetime
from typing import NamedTuple

from spanward_sim.scenario import Bridge


class Site(NamedTuple):
    name: str
    spans_m: tuple[int, ...]
    first_bending_hz: float
    nodes: int
    axes: str


DAMAGED, FAULTY = "viaduct", "rail-overpass"
FLEET = {
    DAMAGED: Site("Valley viaduct", (27, 34, 25), 3.9, 5, "xyz"),
    FAULTY: Site("Rail overpass", (22, 22), 6.1, 4, "z"),
    "river-bridge": Site("River bridge", (30, 42, 30), 2.9, 3, "z"),
    "east-ramp": Site("East ramp", (31,), 4.6, 3, "z"),
}


def config_text(ports: tuple[int, int], start: datetime, sim: str, troubles: dict[str, str]) -> str:
    """`ports` are the broker's and the console's, and `troubles` more keys for some bridges."""
    text = f"""
        data_dir = "data"
        mqtt = {{port = {ports[0]}, version = 3}}
        gateway.batch_s = 1
        cloud.console_port = {ports[1]}
        [sim]
        start = {start:%Y-%m-%dT%H:%M:%SZ}
        {sim}
    """
    for bridge, site in FLEET.items():
        placed = Bridge(spans_m=site.spans_m, nodes=site.nodes).placed_nodes()
        text += f"""
            [[structures]]
            id = "{bridge}"
            name = "{site.name} (simulated)"
            model = "{bridge}.safetensors"
            spans_m = {list(site.spans_m)}
            positions_m = {{{", ".join(f"{node.id} = {node.position_m}" for node in placed)}}}
            [[sim.bridges]]
            id = "{bridge}"
            spans_m = {list(site.spans_m)}
            first_bending_hz = {site.first_bending_hz}
            nodes = {site.nodes}
            axes = "{site.axes}"
            weather = {{season_k = 0, day_k = 3, lag_h = 2}}  # no frost, whatever the date
            {troubles.get(bridge, "")}
        """
    return text
