"""What only a wall clock can tell: which nodes are overdue, and which structures have gone dark.

- A node is *silent* when nothing new has come from it for its structure's `silence_s`, plus its duty cycle. A structure
  is *dark* when all the nodes that have been heard from it are silent, or its gateway can deliver nothing.
- Each dark structure has a link alarm of its own. For raising it, silence counts only from when the cloud started or
  regained its broker. It clears only once the structure is no longer dark.
- While the cloud has no broker, those alarms stay as they are. If that lasts for the shortest `silence_s`, the cloud
  raises one alarm about itself, which shows on every structure.
"""

import math
from collections import defaultdict

from spanward.monitor import Monitor
from spanward.monitor.alarms import Alarm, Finding
from spanward.times import SECOND_NS, readable
from spanward_cloud.database.inventory import Entry
from spanward_cloud.status.gateways import Gateways, Trouble

_RESTART_S = 20.0  # A gateway may be away for this long without an alarm.
_UNHEARD_AT_FIRST_S = 180.0  # It has this long to be heard once the cloud has its broker.
_NODES = "check the nodes and their network"


class Links:
    def __init__(self, gateways: Gateways, now_s: float) -> None:
        self.problem: str | None = None  # The cloud's trouble with its broker.
        self._gateways = gateways
        self._arrived_s: dict[str, dict[str, float]] = defaultdict(dict)
        self._connected_s = self._unconnected_s = now_s  # When the broker was last there, and last missing.

    def note_broker(self, problem: str | None, now_s: float) -> None:
        self.problem = problem
        if problem:
            self._unconnected_s = now_s
        else:
            self._connected_s = now_s

    def heard(self, structure: str, node: str, at_s: float) -> None:
        self._arrived_s[structure][node] = at_s

    def last_heard_s(self, structure: str) -> float:
        return max(self._arrived_s[structure].values(), default=-math.inf)

    def forget(self, structure: str) -> None:
        self._arrived_s.pop(structure, None)

    def silent(self, entry: Entry, monitor: Monitor, now_s: float, since_s: float = -math.inf) -> set[str]:
        """The nodes that are overdue. No silence counts from before `since_s`."""
        structure, arrived_s = entry.structure, self._arrived_s[monitor.structure]
        return {
            node
            for node in (*structure.nodes, *monitor.heard_ns, *monitor.present.sensors)
            if now_s - max(arrived_s.get(node, since_s), since_s) > structure.silence_s + monitor.pause_s(node)
        }

    def outage(self, entry: Entry, monitor: Monitor, now_s: float) -> str | None:
        """Why no data can come from the structure, if that is so."""
        if self.problem:
            return "the cloud has no broker"
        return trouble.reason if (trouble := self._trouble(entry, monitor, now_s)) else None

    def finding(self, entry: Entry, monitor: Monitor, alarm: Alarm | None, now_s: float) -> Finding | None:
        """The finding of the structure's link. `alarm` is its open one."""
        standing = alarm.finding if alarm else None
        if self.problem:
            return standing
        trouble, heard = self._trouble(entry, monitor, now_s), monitor.heard_ns.keys()
        if trouble and now_s - self._began_s(trouble) >= _RESTART_S:
            why = trouble.reason
        elif standing and trouble:
            return standing
        elif heard and heard <= self.silent(entry, monitor, now_s, self._unconnected_s):
            stands_still = all(map(monitor.present.roster.stands_still, heard))
            why = f"the time stamps stand still: {_NODES}" if stands_still else _NODES
        else:
            return standing if heard <= self.silent(entry, monitor, now_s) else None
        # Each time that its gateway fails is news, whatever was done about the silence of its nodes.
        fails_anew = standing is not None and standing.key.endswith(_NODES) and not why.endswith(_NODES)
        size = min(standing.size * (1 + fails_anew), 2.0**1000) if standing else 1.0
        since_ns = standing.since_ns if standing else max(monitor.heard_ns.values(), default=0)
        message = f"No data from {entry.structure.title} since {readable(since_ns)}. {why[0].upper()}{why[1:]}."
        return Finding("link", (), message, since_ns, why, size)

    def own_finding(self, alarm: Alarm | None, patience_s: float, now_s: float, now_ns: int) -> Finding | None:
        """The finding of the cloud's own link."""
        if self.problem and (alarm or now_s - self._connected_s > patience_s):
            since_ns = now_ns - round((now_s - self._connected_s) * SECOND_NS)
            return Finding("link", (), f"The cloud hears no gateway, so nothing is watched. {self.problem}.", since_ns)
        return None

    def _trouble(self, entry: Entry, monitor: Monitor, now_s: float) -> Trouble | None:
        return self._gateways.trouble(monitor.structure, monitor.gateway, entry.structure.gateway, now_s)

    def _began_s(self, trouble: Trouble) -> float:
        """A gateway that has not spoken since the cloud got its broker may only be finding the broker again."""
        return (
            trouble.since_s if trouble.is_certain else max(trouble.since_s, self._unconnected_s + _UNHEARD_AT_FIRST_S)
        )
