"""What the cloud knows of its gateways: whether each is there, what its clock says, and whether it has a twin."""

import math
from collections import defaultdict
from dataclasses import dataclass, field
from typing import NamedTuple

from msgspec.structs import replace

from spanward.times import SECOND_NS, readable_duration
from spanward.wire.messages import GatewayStatus, Served
from spanward.words import listed

_UNHEARD_S, _UNHEARD_STATUSES = 120.0, 3  # A gateway is gone after both so long, and so many statuses.
_CLOCKS_APART_NS = 300 * SECOND_NS
_TWINS_S = 600.0  # Twins count as such for this long after they last took turns.


class Trouble(NamedTuple):
    """Why a gateway can deliver nothing."""

    reason: str
    since_s: float
    is_certain: bool = True  # Otherwise it has only not been heard.


@dataclass
class _Gateway:
    status: GatewayStatus | None = None
    heard_s: float = -math.inf
    unwell_since_s: float | None = None
    ahead_ns: int = 0  # Its clock, less the cloud's.
    processes: list[int] = field(default_factory=list)  # The last two, newest last.
    twins_s: float = -math.inf


class _Source(NamedTuple):
    """One outbox's latest report of a structure."""

    gateway: str
    heard_s: float
    has_model: bool


class Gateways:
    def __init__(self) -> None:
        self._gateways: dict[str, _Gateway] = defaultdict(_Gateway)
        self._ahead: dict[str, _Gateway] = {}  # Those whose clocks are well ahead of the cloud's.
        self._sources: dict[str, dict[int, _Source]] = defaultdict(dict)  # By structure and outbox, newest last.
        self._twins: dict[str, tuple[float, list[str]]] = {}  # By structure, when and which gateways took turns.

    def __contains__(self, name: str) -> bool:
        return name in self._gateways

    def __len__(self) -> int:
        return len(self._gateways)

    def statuses(self, now_s: float) -> dict[str, GatewayStatus]:
        """Each gateway's latest status. One that has stopped sending them is offline."""
        return {
            name: GatewayStatus(False) if now_s > _due_s(gateway) else _with_twin(name, gateway, status, now_s)
            for name, gateway in self._gateways.items()
            if (status := gateway.status)
        }

    def away_since_ns(self, now_s: float, now_ns: int) -> dict[str, int]:
        """For each gateway that is offline, when the cloud learned of that or last heard it."""
        away = (name for name, status in self.statuses(now_s).items() if not status.online)
        return {name: now_ns - round((now_s - self._gateways[name].heard_s) * SECOND_NS) for name in away}

    def running(self, structure: str, name: str | None, now_s: float) -> Served | None:
        """What the gateway says that it runs for the structure, if it is online. Without a `name`, any will do."""
        gateways = self._gateways.values() if name is None else filter(None, [self._gateways.get(name)])
        statuses = (gateway.status for gateway in gateways if gateway.status and now_s <= _due_s(gateway))
        return next(
            (status.structures[structure] for status in statuses if status.online and structure in status.structures),
            None,
        )

    def hear_status(self, name: str, status: GatewayStatus, now_s: float, now_ns: int) -> None:
        gateway = self._gateways[name]
        if status.online and not status.problem:
            gateway.unwell_since_s = None
        elif gateway.unwell_since_s is None:
            gateway.unwell_since_s = now_s
        if status.clock_ns is not None:  # The first status may be an old one that the broker has retained.
            ahead_ns = status.clock_ns - now_ns
            gateway.ahead_ns = ahead_ns if gateway.status else max(ahead_ns, 0)
            self._ahead.pop(name, None)
            self._ahead |= {name: gateway} if gateway.ahead_ns > _CLOCKS_APART_NS else {}
        if status.process is not None and [status.process] != gateway.processes[-1:]:
            gateway.twins_s = now_s if status.process in gateway.processes else gateway.twins_s
            gateway.processes = [*gateway.processes[-1:], status.process]
        gateway.status, gateway.heard_s = status, now_s

    def hear_report(self, structure: str, outbox: int, name: str, has_model: bool, now_s: float) -> bool:
        """Note where a report came from. Returns whether it lacks the model that a twin runs."""
        self._gateways[name].heard_s = now_s
        sources = self._sources[structure]
        is_back = outbox in sources and next(reversed(sources)) != outbox
        sources.pop(outbox, None)
        others = {key: source for key, source in sources.items() if now_s - source.heard_s < _TWINS_S}
        self._sources[structure] = others | {outbox: _Source(name, now_s, has_model)}
        if is_back and others:
            self._twins[structure] = now_s, sorted({name, *(source.gateway for source in others.values())})
        return not has_model and any(s.has_model and now_s - s.heard_s < _UNHEARD_S for s in others.values())

    def forget(self, structure: str) -> None:
        self._sources.pop(structure, None)
        self._twins.pop(structure, None)

    def ahead_ns(self, structure: str) -> int:
        """How far the clock of the structure's gateway is ahead of the cloud's, or 0. Either may be the right one."""
        return max((gateway.ahead_ns for gateway in self._ahead.values() if _serves(gateway, structure)), default=0)

    def trouble(self, structure: str, latest: str | None, planned: str | None, now_s: float) -> Trouble | None:
        """Why none of the structure's gateways can deliver. The `latest` has last reported it."""
        names = [name for name in (latest, *(s.gateway for s in self._sources.get(structure, {}).values())) if name]
        if planned and planned in self._gateways and (_serves(self._gateways[planned], structure) or not names):
            names.append(planned)
        troubles = [self._trouble(name, now_s) for name in names]
        return troubles[0] if troubles and all(troubles) else None

    def problems(self, now_s: float) -> dict[str, str]:
        """What needs someone's hand, though data may still flow."""
        statuses, problems = self.statuses(now_s), {}
        for name, status in statuses.items():
            if status.warning:
                problems[f"Gateway {name}"] = status.warning
        for structure, (at_s, names) in self._twins.items():
            if now_s - at_s < _TWINS_S and len(names) > 1:
                problems[f"Gateways of {structure}"] = f"{listed(names)} both serve it. Each result counts only once."
        online = {name: self._gateways[name].ahead_ns for name, status in statuses.items() if status.online}
        if apart := [name for name, ahead_ns in online.items() if abs(ahead_ns) > _CLOCKS_APART_NS]:
            ahead_s = online[apart[0]] / SECOND_NS
            problems["Clocks"] = (
                f"the cloud's is {readable_duration(abs(ahead_s))} {'behind' if ahead_s > 0 else 'ahead of'} that of "
                f"gateway {apart[0]}. It differs from {len(apart)} of {len(online)} gateways. Set the wrong one."
            )
        return problems

    def _trouble(self, name: str, now_s: float) -> Trouble | None:
        gateway = self._gateways.get(name) or _Gateway()
        if gateway.status and gateway.unwell_since_s is not None:
            offline = f"gateway {name} is offline: check its power and its uplink"
            reason = f"gateway {name} is connected: {gateway.status.problem}" if gateway.status.online else offline
            return Trouble(reason, gateway.unwell_since_s)
        if now_s > (due_s := _due_s(gateway)):
            return Trouble(f"gateway {name} is not heard: check its power and its uplink", due_s, is_certain=False)
        return None


def _due_s(gateway: _Gateway) -> float:
    every_s = (gateway.status or GatewayStatus(True)).every_s
    return gateway.heard_s + max(_UNHEARD_S, _UNHEARD_STATUSES * every_s)


def _serves(gateway: _Gateway, structure: str) -> bool:
    return gateway.status is not None and structure in gateway.status.structures


def _with_twin(name: str, gateway: _Gateway, status: GatewayStatus, now_s: float) -> GatewayStatus:
    if now_s - gateway.twins_s >= _TWINS_S:
        return status
    return replace(status, warning=f"two gateways have the id {name}, and drop each other's connections. Stop one.")
