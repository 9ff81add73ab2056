"""Reading and writing the record's tables. Writes join the caller's `transaction`."""

import sqlite3
from collections import defaultdict
from contextlib import AbstractContextManager
from pathlib import Path

import msgspec
from msgspec.structs import astuple

from spanward.errors import InputError
from spanward.wire.frames import Frame
from spanward.wire.messages import Event, Gap, Jolt, Result, Survey
from spanward.wire.packs import pack
from spanward_cloud.alarms import Alarm
from spanward_cloud.monitor import Assessment, Monitor
from spanward_cloud.store.coverage import Fit, cover
from spanward_cloud.store.schema import NAME, connect


class Record:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.database = connect(folder)

    @classmethod
    def existing(cls, folder: Path) -> "Record":
        if not (folder / NAME).exists():
            raise InputError(f"{folder} holds no record. Give the --config of the cloud, on the cloud's machine.")
        return cls(folder)

    def close(self) -> None:
        self.database.close()

    def transaction(self) -> AbstractContextManager[object]:
        return self.database

    def require(self, structure: str) -> None:
        known = [name for (name,) in self.database.execute("SELECT structure FROM monitors ORDER BY 1")]
        if structure not in known:
            raise InputError(f"the record has no structure '{structure}'. It has: {', '.join(known) or 'none yet'}")

    def add_frames(self, structure: str, frames: list[Frame], packed: bytes, latest_ns: int) -> None:
        """Repeats are left out."""
        new: dict[Fit, list[Frame]] = defaultdict(list)
        for fit, frame in cover(self.database, structure, frames, latest_ns):
            new[fit].append(frame)
        for fit, own in new.items():
            row = (
                structure,
                fit,
                sum(len(frame.trace) for frame in own),
                packed if len(own) == len(frames) else pack(own),
            )
            self.database.execute("INSERT INTO packs VALUES (NULL, ?, ?, ?, ?)", row)

    def add_gap(self, structure: str, gap: Gap) -> None:
        self.database.execute("INSERT INTO gaps VALUES (NULL, ?, ?, ?, ?, ?, ?)", (structure, *astuple(gap)))

    def add_unreadable(self, topic: str, body: bytes) -> None:
        self.database.execute("INSERT INTO unreadable VALUES (?, ?)", (topic, body))

    def add_event(self, structure: str, event: Event, assessment: Assessment | None, aside: bool) -> None:
        execute = self.database.execute
        match event:
            case Result():
                *window, verdict = astuple(event)
                row = structure, *window, *(astuple(verdict) if verdict else (None, None, None)), aside
                execute("INSERT INTO results VALUES (NULL, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)", row)
            case Jolt():
                execute("INSERT INTO jolts VALUES (NULL, ?, ?, ?, ?, ?, ?)", (structure, *astuple(event)))
            case Survey():
                bodies = msgspec.json.encode(assessment) if assessment else None, msgspec.json.encode(event)
                execute("INSERT INTO surveys VALUES (NULL, ?, ?, ?, ?, ?)", (structure, event.end_ns, aside, *bodies))

    def want(self, structure: str, since_ns: int, until_ns: int) -> None:
        period_ns = max(since_ns, 0), min(until_ns, 2**63 - 1)
        self.database.execute("REPLACE INTO wanted VALUES (NULL, ?, ?, ?)", (structure, *period_ns))

    def newly_wanted(self, after_id: int) -> list[tuple[str, int]]:
        """Structures, with the id of their latest period."""
        rows = self.database.execute(
            "SELECT structure, max(id) FROM wanted NOT INDEXED WHERE id > ? GROUP BY 1", (after_id,)
        )
        return [(structure, latest) for structure, latest in rows]

    def wanted(self, structure: str, most: int) -> list[tuple[int, int]]:
        rows = self.database.execute(
            "SELECT since_ns, until_ns FROM wanted WHERE structure = ? ORDER BY id DESC LIMIT ?", (structure, most)
        )
        return [(since_ns, until_ns) for since_ns, until_ns in rows]

    def add_alarm_change(self, alarm: Alarm) -> None:
        self.database.execute(
            "INSERT INTO alarm_changes VALUES (NULL, ?, ?, ?)", (alarm.id, alarm.structure, msgspec.json.encode(alarm))
        )

    def save_monitor(self, monitor: Monitor) -> None:
        self.database.execute("REPLACE INTO monitors VALUES (?, ?)", (monitor.structure, msgspec.json.encode(monitor)))

    def monitors(self) -> dict[str, Monitor]:
        rows = self.database.execute("SELECT structure, body FROM monitors")
        return {structure: msgspec.json.decode(body, type=Monitor) for structure, body in rows}

    def alarms(self, structure: str, most: int) -> list[Alarm]:
        """The latest to change come first."""
        rows = self.database.execute(
            "SELECT body, max(id) AS latest FROM alarm_changes WHERE structure = ? GROUP BY alarm "
            "ORDER BY latest DESC LIMIT ?",
            (structure, most),
        )
        return [msgspec.json.decode(row["body"], type=Alarm) for row in rows]

    def alarm_changes(self, after_id: int, most: int) -> list[tuple[int, Alarm]]:
        rows = self.database.execute("SELECT * FROM alarm_changes WHERE id > ? ORDER BY id LIMIT ?", (after_id, most))
        return [(row["id"], msgspec.json.decode(row["body"], type=Alarm)) for row in rows]

    def rows_after(self, table: str, after_id: int, most: int) -> list[sqlite3.Row]:
        return self.database.execute(
            f"SELECT * FROM {table} WHERE id > ? ORDER BY id LIMIT ?", (after_id, most)
        ).fetchall()

    def latest_assessments(self, structure: str, most: int) -> list[Assessment]:
        """Oldest first."""
        rows = self.database.execute(
            "SELECT assessment FROM surveys WHERE structure = ? AND assessment NOT NULL ORDER BY end_ns DESC LIMIT ?",
            (structure, most),
        )
        return [msgspec.json.decode(body, type=Assessment) for (body,) in rows][::-1]

    def missing_frames(self, structure: str) -> dict[str, int]:
        """By node."""
        rows = self.database.execute(
            "SELECT node, total(frames) FROM gaps WHERE structure = ? GROUP BY node", (structure,)
        )
        return {node: int(missing) for node, missing in rows}

    def cursor(self, name: str) -> int:
        row = self.database.execute("SELECT id FROM cursors WHERE name = ?", (name,)).fetchone()
        return row["id"] if row else 0

    def rewind(self, prefix: str) -> None:
        with self.database:
            self.database.execute("DELETE FROM cursors WHERE name LIKE ? || ' %'", (prefix,))

    def move_cursor(self, name: str, to_id: int) -> None:
        with self.database:
            self.database.execute("REPLACE INTO cursors VALUES (?, ?)", (name, to_id))
