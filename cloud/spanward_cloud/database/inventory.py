"""The structures and their nodes, each with its stage of life, and who changed them.

The config seeds the rows. Whichever changed a setting last counts: the config, or a command.
"""

import re
import sqlite3
from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from enum import StrEnum
from typing import Any

import msgspec
from msgspec.structs import asdict

from spanward.errors import InputError
from spanward.monitor import Monitor
from spanward.names import ID_RULE, is_id
from spanward.settings import Structure
from spanward_cloud.database.audit import Audit
from spanward_cloud.database.damage import readable_rows

_CONFIG = "(config)"
_ONLY_IN_CONFIG = "id", "model", "cloud"
_BY_NODE = "positions_m", "edges"
Settings = dict[str, Any]


class Life(StrEnum):
    UNKNOWN = "unknown"  # A publisher that nobody has listed, and that has sent too little to be taken for real.
    EXPECTED = "expected"
    ACTIVE = "active"
    RETIRED = "retired"


@dataclass
class NodeEntry:
    stage: Life
    is_listed: bool
    name: str = ""
    arrived_ns: int | None = None
    pause_s: float = 0.0


@dataclass
class Entry:
    structure: Structure  # Its `nodes` are those that are listed and not retired.
    stage: Life
    is_listed: bool
    nodes: dict[str, NodeEntry] = field(default_factory=dict)
    unsure_since_ns: int | None = None  # Since when it has been at "cannot tell" or "watch".

    def brief(self, monitor: Monitor) -> None:
        """Tell the structure's monitor what people have said of its nodes."""
        roster = monitor.present.roster
        roster.retired, roster.planned_s = self.retired_nodes, 60 * self.structure.every_min

    def with_names(self, text: str) -> str:
        """The text, with the name of each node beside its id."""

        def named(found: re.Match[str]) -> str:
            node = self.nodes.get(found[1])
            return f"{found[0]} ({node.name})" if node and node.name else found[0]

        return re.sub(r"\b[Nn]ode ([\w.-]*\w)", named, text)

    @property
    def retired_nodes(self) -> set[str]:
        return {node for node, entry in self.nodes.items() if entry.stage is Life.RETIRED}


class Inventory:
    """Writes join the caller's transaction."""

    def __init__(self, connection: sqlite3.Connection) -> None:
        self._execute = connection.execute
        self._note = Audit(connection).note

    def entries(self, only: str | None = None) -> dict[str, Entry]:
        def entry_of(row: sqlite3.Row) -> Entry:
            return _entry(row, nodes[row["id"]])

        nodes: dict[str, dict[str, NodeEntry]] = defaultdict(dict)
        rows = self._execute("SELECT * FROM nodes WHERE coalesce(? = structure, 1)", (only,))
        for structure, node, entry in readable_rows("nodes", rows, _node):
            nodes[structure][node] = entry
        rows = self._execute("SELECT * FROM structures WHERE coalesce(? = id, 1) ORDER BY id", (only,))
        return {entry.structure.id: entry for entry in readable_rows("structures", rows, entry_of)}

    def require(self, structure: str) -> Entry:
        if (entry := self.entries(structure).get(structure)) is None:
            raise InputError(f"there is no structure '{structure}'. `spanward structure list` shows them.")
        return entry

    def described(self, structure: str) -> Structure:
        """What is known of a structure, which may be nothing."""
        return entry.structure if (entry := self.entries(structure).get(structure)) else Structure(structure)

    def seed(self, configured: Iterable[Structure], now_ns: int) -> None:
        """Take in what the config says anew. It brings nothing back that has been retired."""
        for structure in configured:
            seed, (settings, before) = _seed_of(structure), self._stored(structure.id)
            if seed == before:
                continue
            before = before or _seed_of(Structure(structure.id))
            places = {key: _renewed(settings.get(key, {}), before.get(key, {}), seed[key]) for key in _BY_NODE}
            self._list(structure.id, _renewed(settings, before, seed) | places | {"nodes": []})
            self._execute("UPDATE structures SET seed = ? WHERE id = ?", (msgspec.json.encode(seed), structure.id))
            for node in structure.nodes:
                self._list_node(structure.id, node)
            for node in {*before.get("nodes", ())} - {*structure.nodes}:
                query = "DELETE FROM nodes WHERE structure = ? AND id = ? AND stage = ?"
                self._execute(query, (structure.id, node, Life.EXPECTED))
            self._note(structure.id, now_ns, _CONFIG, "configured")

    def drop_unconfigured(self, configured: Iterable[str]) -> None:
        """Forget the structures that only the config named, now that it does not. They have no history."""
        rows = self._execute(
            "SELECT id FROM structures WHERE stage = ? AND id NOT IN (SELECT structure FROM audit WHERE who != ?)",
            (Life.EXPECTED, _CONFIG),
        )
        for structure in {name for (name,) in rows} - {*configured}:
            self.forget(structure)

    def add(self, structure: str, now_ns: int, who: str, changes: Mapping[str, Any] = {}) -> None:
        """List a structure, or bring a retired one back."""
        _require_id(structure)
        self._list(structure, _checked(structure, self._stored(structure)[0] | dict(changes)))
        query = "UPDATE structures SET stage = ?, unsure_since_ns = NULL WHERE id = ? AND stage = ?"
        self._execute(query, (Life.EXPECTED, structure, Life.RETIRED))
        self._note(structure, now_ns, who, "added")

    def change(self, structure: str, now_ns: int, who: str, what: str, changes: Mapping[str, Any]) -> None:
        self.require(structure)
        self._list(structure, _checked(structure, self._stored(structure)[0] | dict(changes)))
        self._note(structure, now_ns, who, what)

    def retire(self, structure: str, now_ns: int, who: str, note: str) -> None:
        self.require(structure)
        self._execute("UPDATE structures SET stage = ? WHERE id = ?", (Life.RETIRED, structure))
        self._note(structure, now_ns, who, f"retired: {note}")

    def add_node(self, structure: str, node: str, now_ns: int, who: str) -> None:
        """List a node, or bring a retired one back."""
        _require_id(node)
        self.require(structure)
        self._list_node(structure, node)
        query = "UPDATE nodes SET stage = ? WHERE structure = ? AND id = ? AND stage = ?"
        self._execute(query, (Life.EXPECTED, structure, node, Life.RETIRED))
        self._note(structure, now_ns, who, f"node {node} added")

    def rename_node(self, structure: str, node: str, name: str, now_ns: int, who: str) -> None:
        self._change_node(structure, node, "name", name)
        self._note(structure, now_ns, who, f"node {node} renamed to {name}")

    def move_node(
        self, structure: str, node: str, position_m: float | None, edge: str | None, now_ns: int, who: str
    ) -> None:
        """Give a node its place. Without a position or an edge, it has none."""
        self._change_node(structure, node, "listed", True)
        known = self.require(structure).structure
        changes = {
            key: {name: value for name, value in (before | {node: new}).items() if value is not None}
            for key, before, new in (("positions_m", known.positions_m, position_m), ("edges", known.edges, edge))
        }
        where = "nowhere" if position_m is None else f"{position_m:g} m" + f", {edge} edge" * bool(edge)
        self.change(structure, now_ns, who, f"node {node} moved to {where}", changes)

    def retire_node(self, structure: str, node: str, now_ns: int, who: str, note: str) -> None:
        self._change_node(structure, node, "stage", Life.RETIRED)
        self._note(structure, now_ns, who, f"node {node} retired: {note}")

    def discover(self, structure: str, stage: Life) -> None:
        """Give a row that is not listed to a structure that has none, or a damaged one."""
        self._execute("REPLACE INTO structures VALUES (?, ?, 0, ?, NULL, NULL)", (structure, stage, b"{}"))

    def activate(self, structure: str) -> None:
        query = "UPDATE structures SET stage = ? WHERE id = ? AND stage != ?"
        self._execute(query, (Life.ACTIVE, structure, Life.RETIRED))

    def note_heard(self, structure: str, node: str, arrived_ns: int | None = None, pause_s: float = 0.0) -> None:
        self._execute(
            "INSERT INTO nodes VALUES (?1, ?2, ?3, 0, '', ?4, ?5) "
            "ON CONFLICT DO UPDATE SET stage = iif(stage = ?6, stage, ?3), arrived_ns = ?4, pause_s = ?5",
            (structure, node, Life.ACTIVE, arrived_ns, pause_s, Life.RETIRED),
        )

    def note_unsure(self, structure: str, since_ns: int | None) -> None:
        self._execute("UPDATE structures SET unsure_since_ns = ? WHERE id = ?", (since_ns, structure))

    def forget(self, structure: str) -> None:
        self._execute("DELETE FROM structures WHERE id = ?", (structure,))
        for table in ("nodes", "monitors", "outboxes", "reorder_buffer"):
            self._execute(f"DELETE FROM {table} WHERE structure = ?", (structure,))

    def _stored(self, structure: str) -> tuple[Settings, Settings]:
        """Its settings and its seed. A damaged row has neither, so the config fills it again."""
        rows = self._execute("SELECT id, settings, seed FROM structures WHERE id = ?", (structure,))
        return next(readable_rows("structures", rows, _settings_and_seed), ({}, {}))

    def _list(self, structure: str, settings: Settings) -> None:
        self._execute(
            "INSERT INTO structures VALUES (?1, ?2, 1, ?3, NULL, NULL) "
            "ON CONFLICT DO UPDATE SET listed = 1, settings = ?3, stage = iif(stage = ?4, ?5, stage)",
            (structure, Life.EXPECTED, msgspec.json.encode(settings), Life.UNKNOWN, Life.ACTIVE),
        )

    def _list_node(self, structure: str, node: str) -> None:
        query = (
            "INSERT INTO nodes (structure, id, stage, listed) VALUES (?, ?, ?, 1) ON CONFLICT DO UPDATE SET listed = 1"
        )
        self._execute(query, (structure, node, Life.EXPECTED))

    def _change_node(self, structure: str, node: str, column: str, value: object) -> None:
        if node not in (nodes := self.require(structure).nodes):
            raise InputError(f"{structure} has no node '{node}'. It has: {', '.join(nodes) or 'none yet'}")
        self._execute(f"UPDATE nodes SET {column} = ? WHERE structure = ? AND id = ?", (value, structure, node))


_decode = msgspec.json.Decoder(Settings).decode


def _node(row: sqlite3.Row) -> tuple[str, str, NodeEntry]:
    entry = NodeEntry(Life(row["stage"]), bool(row["listed"]), row["name"], row["arrived_ns"], row["pause_s"])
    return row["structure"], row["id"], entry


def _entry(row: sqlite3.Row, nodes: dict[str, NodeEntry]) -> Entry:
    settings = _decode(row["settings"])
    length_m = sum(settings.get("spans_m", ())) or float("inf")  # The config may have shortened the deck since.
    settings["positions_m"] = {node: at_m for node, at_m in settings.get("positions_m", {}).items() if at_m <= length_m}
    settings["nodes"] = [node for node, entry in nodes.items() if entry.is_listed and entry.stage is not Life.RETIRED]
    structure = msgspec.convert(settings | {"id": row["id"]}, Structure)
    return Entry(structure, Life(row["stage"]), bool(row["listed"]), nodes, row["unsure_since_ns"])


def _settings_and_seed(row: sqlite3.Row) -> tuple[Settings, Settings]:
    return _decode(row["settings"]), _decode(row["seed"] or b"{}")


def _seed_of(structure: Structure) -> Settings:
    return _decode(msgspec.json.encode({key: v for key, v in asdict(structure).items() if key not in _ONLY_IN_CONFIG}))


def _renewed(settings: Settings, seed_before: Settings, seed: Settings) -> Settings:
    """The settings, with whatever has changed between the two seeds."""
    kept = {key: value for key, value in settings.items() if key in seed or key not in seed_before}
    return kept | {key: value for key, value in seed.items() if key not in kept or value != seed_before.get(key)}


def _checked(structure: str, settings: Settings) -> Settings:
    try:
        msgspec.convert(settings | {"id": structure}, Structure)
    except msgspec.ValidationError as error:
        raise InputError(str(error).replace("`$.", "`")) from error
    return settings


def _require_id(name: str) -> None:
    if not is_id(name):
        raise InputError(f"an id must be {ID_RULE}")
