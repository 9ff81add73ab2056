"""The cloud's structures: for each its entry in the inventory and its monitor, kept in step with the database.

Whatever publishes under a new name is *unknown* until it has sent something of substance. Only `_MOST_UNKNOWN` of those
are kept, for a day, and they raise no alarm about their link. The structures that are listed always have room.

Writes join the caller's transaction. If that fails, call `load`.
"""

import math
from collections import defaultdict
from collections.abc import Iterator, Sequence

from spanward.errors import InputError
from spanward.monitor import Monitor
from spanward.monitor.alarms import Alarm, Finding, State, settle
from spanward.settings import Structure
from spanward.times import HOUR_NS, SECOND_NS, readable
from spanward.wire.messages import MAX_NODES, MAX_STRUCTURES
from spanward_cloud.database.database import Database
from spanward_cloud.database.inventory import Entry, Life, NodeEntry
from spanward_cloud.database.monitors import FindModel
from spanward_cloud.lifecycle import CLOUD_ITSELF, Case
from spanward_cloud.status.gateways import Gateways
from spanward_cloud.status.links import Links
from spanward_cloud.status.snapshot import StructureStatus, with_cases

_MOST_UNKNOWN = 100
_UNKNOWN_FOR_S = 86_400.0
_SUBSTANCE_S = 20.0  # Of data.


class Fleet:
    def __init__(
        self,
        database: Database,
        find_model: FindModel,
        configured: Sequence[Structure],
        only_configured: bool,
        now_s: float,
        now_ns: int,
    ) -> None:
        """With `only_configured`, every other structure belongs to another cloud."""
        self.gateways = Gateways()
        self.links = Links(self.gateways, now_s)
        self.unsaved: set[str] = set()  # The structures whose monitors have changed in this transaction.
        self.only = [structure.id for structure in configured] if only_configured else None
        self._database, self._inventory, self._find_model = database, database.inventory, find_model
        self._started_s = now_s
        self._shown: list[StructureStatus] = []
        with database.transaction():
            self._inventory.seed(configured, now_ns)
            self._inventory.drop_unconfigured(structure.id for structure in configured)
        self.load()
        with database.transaction():
            for name in self.monitors.keys() - self.entries.keys():  # Of an earlier release, or with a damaged row.
                is_real = self.monitors[name].open_alarms() or database.intervals.present_ns(name)
                self._inventory.discover(name, Life.ACTIVE if is_real else Life.UNKNOWN)
            self._read_inventory()
            for name, monitor in self.monitors.items():
                self._activate(name, [*monitor.heard_ns])
        for name, entry in self.entries.items():
            for node, each in entry.nodes.items():
                if each.arrived_ns is not None:
                    self.links.heard(name, node, now_s - abs(now_ns - each.arrived_ns) / SECOND_NS)

    def load(self) -> None:
        self.unsaved.clear()
        self.monitors = self._database.monitors.load(self._find_model, self.only)
        self._read_inventory()
        self._followed: int | None = None

    def save(self) -> None:
        while self.unsaved:
            self._database.monitors.save(self.monitors[self.unsaved.pop()])

    def admit(self, structure: str) -> Entry:
        """The structure's entry. A new name gets one."""
        if structure not in self.entries:
            if sum(entry.stage is not Life.RETIRED for entry in self.entries.values()) >= MAX_STRUCTURES:
                raise InputError(f"a cloud can serve at most {MAX_STRUCTURES} structures: list this one in the config")
            if structure not in self._inventory.entries(structure):  # A command may just have added it.
                self._inventory.discover(structure, Life.UNKNOWN)
            self._take(structure, self._inventory.require(structure))
            self.unsaved.add(structure)
            self._forget_unknown(structure)
        return self.entries[structure]

    def hear(self, structure: str, heard_ns: dict[str, int], now_s: float) -> list[str]:
        """Note where each node's data now ends. Returns the nodes for which that is news."""
        roster, news = self.monitors[structure].present.roster, []
        for node, end_ns in heard_ns.items():
            is_known = node in roster.heard_ns
            if node not in roster.retired and (is_known or len(roster.heard_ns) < MAX_NODES):
                if not is_known:
                    self.unsaved.add(structure)
                if roster.hear(node, end_ns):
                    self.links.heard(structure, node, now_s)
                    news.append(node)
        return news

    def note_arrivals(self, structure: str, nodes: list[str], has_events: bool, now_ns: int) -> None:
        """Move on the stages of the structure and these nodes. A duty-cycled node's arrival outlasts a restart."""
        entry, monitor = self.entries[structure], self.monitors[structure]
        sent_s = max(monitor.present.roster.unanalysed_s.values(), default=0) if entry.stage is Life.UNKNOWN else 0
        self._activate(structure, nodes, has_events or sent_s >= _SUBSTANCE_S)
        for node in monitor.heard_ns if has_events else nodes:
            each, pause_s = entry.nodes.get(node), monitor.pause_s(node)
            if each and (pause_s != each.pause_s or (pause_s and node in nodes)):
                each.pause_s, each.arrived_ns = pause_s, now_ns if pause_s else None
                self._inventory.note_heard(structure, node, each.arrived_ns, pause_s)

    def is_behind(self) -> bool:
        """Whether the inventory has changes that the monitors have not followed."""
        return self._followed != self._database.audit.revision()

    def follow_inventory(self, now_ns: int) -> list[Alarm]:
        """Take in what people have changed. Returns the sensor alarms that this clears."""
        self._read_inventory()
        self._followed, cleared = self._database.audit.revision(), []
        for name, entry in self.entries.items():
            monitor = self.monitors[name]
            if entry.stage is Life.RETIRED and (monitor.heard_ns or monitor.open_alarms()):
                self.monitors[name] = self._database.monitors.afresh(name)
                self.unsaved.add(name)
            elif not entry.retired_nodes.isdisjoint({*monitor.heard_ns, *monitor.present.sensors}):
                cleared += monitor.present.retire(entry.retired_nodes, now_ns)
                self.unsaved.add(name)
            if entry.stage is Life.RETIRED:
                self._database.cases.retire(name, now_ns)
        return cleared

    def alarms(self, cases: list[Case], disk: str | None, now_s: float, now_ns: int) -> Iterator[Alarm]:
        """The link and status alarms to raise, renew or clear. `disk` is a warning of a filling disk."""
        self._forget_unknown(None, now_s)
        alarms = (case.alarm for case in cases if case.alarm.finding.kind in ("link", "status"))
        standing = {(alarm.structure, alarm.cause): alarm for alarm in alarms if alarm.cleared_ns is None}
        active = {name: entry for name, entry in self.entries.items() if entry.stage is Life.ACTIVE}
        patience_s = min((entry.structure.silence_s for entry in self.entries.values()), default=math.inf)
        findings = {
            (CLOUD_ITSELF, "link"): self.links.own_finding(
                standing.get((CLOUD_ITSELF, "link")), patience_s, now_s, now_ns
            ),
            # A full disk would stop all data, so it is a link alarm too.
            (CLOUD_ITSELF, "disk"): Finding("link", (), disk, now_ns, disk) if disk else None,
        }
        for name, entry in active.items():
            findings[name, "link"] = self.links.finding(entry, self.monitors[name], standing.get((name, "link")), now_s)
        for shown in self._shown:
            name = shown.structure.id
            is_explained = findings.get((name, "link")) or findings[CLOUD_ITSELF, "link"]
            finding = self._unsure(shown, now_ns) if name in self.entries else None
            findings[name, "status"] = finding if (name, "status") in standing or not is_explained else None
        for name, cause in dict.fromkeys([*findings, *(key for key in standing if self._shown or key[1] != "status")]):
            if alarm := settle(standing.get((name, cause)), findings.get((name, cause)), name, cause, now_ns):
                yield alarm

    def statuses(self, cases: list[Case], now_s: float, now_ns: int) -> list[StructureStatus]:
        """Each structure's status by the wall clock, with what people have made of its alarms."""
        by_structure: dict[str, list[Case]] = defaultdict(list)
        for case in cases:
            by_structure[case.alarm.structure].append(case)
        shared = [case for case in cases if case.darkens_all]
        self._shown = []
        for name, entry in self.entries.items():
            monitor, own = self.monitors[name], by_structure[name]
            is_retired = entry.stage is Life.RETIRED
            status = monitor.status(
                self.links.silent(entry, monitor, now_s),
                {case.alarm.id for case in own if case.is_dismissed},
                self._present_ns(monitor, now_ns),
                entry.structure.fresh_s,
                "it is retired" if is_retired else self.links.outage(entry, monitor, now_s),
            )
            gateway = monitor.gateway or entry.structure.gateway
            running = None if self.links.problem else self.gateways.running(name, gateway, now_s)
            shown = entry, with_cases(status, own), own + shared * (not is_retired), gateway
            self._shown.append(StructureStatus(*shown, running, monitor.present.analysed_ns))
        return self._shown

    def _present_ns(self, monitor: Monitor, now_ns: int) -> int:
        """The cloud's time, unless its gateway's clock is ahead and the data agrees with that."""
        ahead_ns = self.gateways.ahead_ns(monitor.structure)
        return now_ns + ahead_ns if ahead_ns and monitor.present.analysed_ns > now_ns else now_ns

    def _unsure(self, shown: StructureStatus, now_ns: int) -> Finding | None:
        """The finding of a structure that has been at "cannot tell" or "watch" for too long."""
        entry, status = self.entries[shown.structure.id], shown.status
        is_unsure = status.state in (State.CANNOT_TELL, State.WATCH) and entry.stage in (Life.EXPECTED, Life.ACTIVE)
        since_ns = min(entry.unsure_since_ns or now_ns, now_ns) if is_unsure else None
        if since_ns != entry.unsure_since_ns:
            self._inventory.note_unsure(status.structure, since_ns)
            entry.unsure_since_ns = since_ns
        if since_ns is None or now_ns - since_ns < entry.structure.tell_after_h * HOUR_NS:
            return None
        message = f"It has not been green since {readable(since_ns)}. It is at '{status.state}': {status.reason}."
        return Finding("status", (), message, since_ns, status.state, 1.0 + (status.state is State.WATCH))

    def _read_inventory(self) -> None:
        self.entries: dict[str, Entry] = {}
        for name, entry in self._inventory.entries().items():
            if self.only is None or name in self.only:
                self._take(name, entry)

    def _take(self, name: str, entry: Entry) -> None:
        self.entries[name] = entry
        if name not in self.monitors:
            self.monitors[name] = self._database.monitors.afresh(name, self._database.monitors.open_alarms(name))
        entry.brief(self.monitors[name])

    def _activate(self, structure: str, nodes: list[str], has_substance: bool = False) -> None:
        entry = self.entries[structure]
        if (nodes and entry.stage is Life.EXPECTED) or (has_substance and entry.stage in (Life.EXPECTED, Life.UNKNOWN)):
            entry.stage = Life.ACTIVE
            self._inventory.activate(structure)
        for node in nodes:
            each = entry.nodes.setdefault(node, NodeEntry(Life.EXPECTED, is_listed=False))
            if each.stage is Life.EXPECTED:
                each.stage = Life.ACTIVE
                self._inventory.note_heard(structure, node)

    def _forget_unknown(self, spared: str | None, now_s: float = -math.inf) -> None:
        unknown = [name for name, entry in self.entries.items() if entry.stage is Life.UNKNOWN and name != spared]
        heard_s = {name: max(self.links.last_heard_s(name), self._started_s) for name in unknown}
        surplus = len(unknown) + bool(spared) - _MOST_UNKNOWN
        for place, name in enumerate(sorted(unknown, key=heard_s.__getitem__)):
            is_due = place < surplus or now_s - heard_s[name] > _UNKNOWN_FOR_S
            if is_due and self._inventory.require(name).stage is Life.UNKNOWN:
                self._inventory.forget(name)
                self.gateways.forget(name)
                self.links.forget(name)
                self.unsaved.discard(name)
                del self.entries[name], self.monitors[name]
