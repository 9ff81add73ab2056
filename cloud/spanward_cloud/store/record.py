"""Reading and writing the record's tables. Writes join the caller's `transaction`."""

import sqlite3
from contextlib import AbstractContextManager
from pathlib import Path

import msgspec
from msgspec.structs import astuple

from spanward.wire.frames import Frame
from spanward.wire.messages import Batch, Event, Jolt, Result, Survey
from spanward_cloud.alarms import Alarm
from spanward_cloud.monitor import Assessment, Monitor
from spanward_cloud.store.schema import connect


class Record:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.database = connect(folder)

    def close(self) -> None:
        self.database.close()

    def transaction(self) -> AbstractContextManager[object]:
        return self.database

    def add_batch(self, batch: Batch) -> bool:
        """False if it is a repeat."""
        added = self.database.execute("INSERT OR IGNORE INTO batches VALUES (?, ?)", (batch.gateway, batch.id))
        return added.rowcount == 1

    def add_frame(self, structure: str, frame: Frame, payload: bytes) -> bool:
        """False if it is a repeat."""
        execute, sequence = self.database.execute, frame.sequence
        boot = structure, frame.trace.node, frame.boot
        where = "WHERE structure = ? AND node = ? AND boot = ?"
        before = execute(
            f"SELECT first, last FROM coverage {where} AND first <= ? ORDER BY first DESC LIMIT 1", (*boot, sequence)
        ).fetchone()
        if before and before["last"] >= sequence:
            return False
        first = before["first"] if before and before["last"] == sequence - 1 else sequence
        after = execute(f"DELETE FROM coverage {where} AND first = ? RETURNING last", (*boot, sequence + 1)).fetchone()
        execute("REPLACE INTO coverage VALUES (?, ?, ?, ?, ?)", (*boot, first, after["last"] if after else sequence))
        execute("INSERT INTO frames VALUES (NULL, ?, ?)", (structure, payload))
        return True

    def add_event(self, structure: str, event: Event, assessment: Assessment | None) -> None:
        execute = self.database.execute
        match event:
            case Result():
                *window, verdict = astuple(event)
                judged = astuple(verdict) if verdict else (None, None, None)
                execute(
                    "INSERT INTO results VALUES (NULL, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)", (structure, *window, *judged)
                )
            case Jolt():
                execute("INSERT INTO jolts VALUES (NULL, ?, ?, ?, ?, ?, ?)", (structure, *astuple(event)))
            case Survey():
                bodies = msgspec.json.encode(assessment) if assessment else None, msgspec.json.encode(event)
                execute("INSERT INTO surveys VALUES (NULL, ?, ?, ?, ?)", (structure, event.end_ns, *bodies))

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

    def results(self, after_id: int, most: int) -> list[sqlite3.Row]:
        return self.database.execute(
            "SELECT * FROM results WHERE id > ? ORDER BY id LIMIT ?", (after_id, most)
        ).fetchall()

    def surveys(self, after_id: int, most: int) -> list[tuple[int, str, Survey, Assessment | None]]:
        rows = self.database.execute("SELECT * FROM surveys WHERE id > ? ORDER BY id LIMIT ?", (after_id, most))
        return [
            (
                row["id"],
                row["structure"],
                msgspec.json.decode(row["body"], type=Survey),
                msgspec.json.decode(row["assessment"], type=Assessment) if row["assessment"] else None,
            )
            for row in rows
        ]

    def latest_assessments(self, structure: str, most: int) -> list[Assessment]:
        """Oldest first."""
        rows = self.database.execute(
            "SELECT assessment FROM surveys WHERE structure = ? AND assessment NOT NULL ORDER BY end_ns DESC LIMIT ?",
            (structure, most),
        )
        return [msgspec.json.decode(body, type=Assessment) for (body,) in rows][::-1]

    def missing_frames(self, structure: str) -> dict[str, int]:
        """By node: how many frames are absent between the first and last of each boot."""
        rows = self.database.execute(
            "SELECT node, sum(missing) FROM (SELECT node, max(last) - min(first) + 1 - sum(last - first + 1) "
            "AS missing FROM coverage WHERE structure = ? GROUP BY node, boot) GROUP BY node",
            (structure,),
        )
        return {node: missing for node, missing in rows}  # noqa: C416

    def cursor(self, name: str) -> int:
        row = self.database.execute("SELECT id FROM cursors WHERE name = ?", (name,)).fetchone()
        return row["id"] if row else 0

    def move_cursor(self, name: str, to_id: int) -> None:
        with self.database:
            self.database.execute("REPLACE INTO cursors VALUES (?, ?)", (name, to_id))
