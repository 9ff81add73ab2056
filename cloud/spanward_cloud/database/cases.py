"""Alarms with what was done about them, maintenance windows, and the audit trail of both."""

import sqlite3
from typing import NamedTuple

import msgspec
from msgspec.structs import replace

from spanward.errors import InputError
from spanward.monitor.alarms import Alarm
from spanward.times import HOUR_NS, readable
from spanward_cloud.database.damage import Damage, readable_rows
from spanward_cloud.lifecycle import Action, Case, Outcome, Stage

SYSTEM = "(Spanward)"  # No user can have this name.
LONGEST_PAUSE_NS = 90 * 24 * HOUR_NS

decode_case = msgspec.json.Decoder(Case).decode


class Change(NamedTuple):
    id: int
    at_ns: int  # By the cloud's clock.
    who: str
    action: Action
    note: str
    case: Case  # The case as it stood afterwards.


class MaintenanceWindow(NamedTuple):
    id: int
    structure: str
    since_ns: int
    until_ns: int
    who: str
    note: str
    ended_by: str | None


class Cases:
    """Writes join the caller's transaction."""

    def __init__(self, connection: sqlite3.Connection) -> None:
        self._connection, self._execute = connection, connection.execute

    def get(self, alarm_id: str) -> Case | None:
        return next(iter(self._cases("id = ?", alarm_id)), None)

    def live(self) -> list[Case]:
        """The cases that are not both cleared and closed, oldest first."""
        return self._cases("live ORDER BY raised_ns")

    def during(self, structure: str | None, since_ns: int, until_ns: int, most: int = -1) -> list[Case]:
        """The cases whose alarms were active in the period, newest first. A `structure` of None means all."""
        where = "coalesce(?1 = structure, 1) AND raised_ns <= ?3 AND coalesce(cleared_ns >= ?2, 1)"
        return self._cases(f"{where} ORDER BY raised_ns DESC LIMIT ?4", structure, since_ns, until_ns, most)

    def history(self, alarm_id: str) -> list[Change]:
        return _changes(self._execute("SELECT * FROM changes WHERE alarm = ? ORDER BY id", (alarm_id,)))

    def changes_after(self, after_id: int, most: int) -> list[Change]:
        return _changes(self._execute("SELECT * FROM changes WHERE id > ? ORDER BY id LIMIT ?", (after_id, most)))

    def follow(self, alarm: Alarm, now_ns: int) -> Case:
        """Take in an alarm that the data has raised, changed or cleared. Returns its case as the data left it."""
        case = self.get(alarm.id)
        if case and case.alarm == alarm:
            return case
        action = case.meaning_of(alarm) if case else Action.RAISE
        case = replace(case, alarm=alarm).after(action, False) if case else Case(alarm, alarm.finding.size)
        self._save(case, now_ns, SYSTEM, action, "" if action is Action.CLEAR else alarm.finding.message)
        if action is Action.CLEAR and not alarm.is_critical and case.stage is not Stage.CLOSED:
            self._step(case, now_ns, SYSTEM, Action.CLOSE, "It cleared, and was not about the structure itself.")
        elif action in (Action.RAISE, Action.WORSEN):
            # An alarm from before the works, that merely arrives during them, is not their doing.
            at_ns = alarm.raised_ns if action is Action.RAISE else now_ns
            for window in self.windows(alarm.structure, now_ns, now_ns + 1):
                if window.since_ns <= at_ns:
                    self._step(case, now_ns, SYSTEM, Action.SHELVE, f"Maintenance: {window.note}", window.until_ns)
                    break
        return case

    def file_away(self, alarm: Alarm, end_ns: int, now_ns: int) -> None:
        """Store an alarm of a past recording, which ends then. It is closed from the start, so nobody is notified."""
        if self.get(alarm.id) is None:
            ended = replace(alarm, cleared_ns=alarm.cleared_ns or end_ns)
            case = Case(ended, alarm.finding.size, Stage.CLOSED, ends_with_data=alarm.cleared_ns is None)
            self._save(case, now_ns, SYSTEM, Action.CLOSE, "It was found in a recording that was loaded as history.")

    def act(
        self,
        case: Case,
        now_ns: int,
        who: str,
        action: Action,
        note: str,
        until_ns: int | None = None,
        outcome: Outcome | None = None,
    ) -> None:
        """Take a person's action on a case, after checking that it has the details that it needs."""
        if action is Action.SHELVE and not (until_ns and now_ns < until_ns <= now_ns + LONGEST_PAUSE_NS):
            raise InputError("shelving needs a time in the next 90 days")
        has_outcome = action in (Action.CLOSE, Action.CORRECT)
        if has_outcome and outcome is None:
            raise InputError(
                f"{'closing' if action is Action.CLOSE else 'a correction'} needs a finding: {', '.join(Outcome)}"
            )
        if action is Action.CORRECT and outcome is case.outcome:
            raise InputError(f"its finding is '{outcome}' already")
        if (has_outcome or action in (Action.SHELVE, Action.COMMENT)) and not note.strip():
            raise InputError("add a note that says why")
        self._step(case, now_ns, who, action, note.strip(), until_ns, outcome if has_outcome else None)

    def retire(self, structure: str, now_ns: int) -> None:
        """Clear and close the alarms of a structure that is no longer watched."""
        for case in self.live():
            if case.alarm.structure == structure:
                self.follow(replace(case.alarm, cleared_ns=case.alarm.cleared_ns or now_ns), now_ns)
                if (cleared := self.get(case.alarm.id)) and not cleared.is_over:
                    self._step(cleared, now_ns, SYSTEM, Action.CLOSE, "The structure was retired.")

    def wake(self, now_ns: int) -> None:
        """Raise anew each case whose shelving has ended."""
        for case in self.live():
            if case.shelved_until_ns and case.shelved_until_ns <= now_ns:
                self._unshelve(case, now_ns, SYSTEM, "Its time on the shelf has ended.")

    def windows(self, structure: str | None, since_ns: int, until_ns: int) -> list[MaintenanceWindow]:
        """The maintenance windows that touch the period, earliest first. A `structure` of None means all.

        One that was cancelled before it began is left out.
        """
        rows = self._execute(
            "SELECT * FROM maintenance WHERE coalesce(? = structure, 1) AND until_ns > ? AND since_ns < ? "
            "AND since_ns < until_ns ORDER BY since_ns",
            (structure, since_ns, until_ns),
        )
        return [MaintenanceWindow(*row) for row in rows]

    def plan(self, structure: str, since_ns: int, until_ns: int, now_ns: int, who: str, note: str) -> None:
        if not (max(since_ns, now_ns) < until_ns <= since_ns + LONGEST_PAUSE_NS):
            raise InputError(
                f"a maintenance window must end after its start and after {readable(now_ns)}, within 90 days"
            )
        if not note.strip():
            raise InputError("add a note that says what the works are")
        row = structure, since_ns, until_ns, who, note.strip()
        self._execute("INSERT INTO maintenance VALUES (NULL, ?, ?, ?, ?, ?, NULL)", row)

    def end(self, window: MaintenanceWindow, now_ns: int, who: str) -> None:
        """End or cancel a maintenance window, and raise anew what it had shelved."""
        ends_ns = max(window.since_ns, now_ns)
        self._execute("UPDATE maintenance SET until_ns = ?, ended_by = ? WHERE id = ?", (ends_ns, who, window.id))
        for case in self.live():
            if (case.alarm.structure, case.shelved_until_ns) == (window.structure, window.until_ns):
                self._unshelve(case, now_ns, who, "The maintenance window was ended.")

    def corrections(self, structure: str) -> int:
        query = "SELECT count(*) FROM cases JOIN changes ON alarm = cases.id WHERE structure = ? AND action = ?"
        return self._execute(query, (structure, Action.CORRECT)).fetchone()[0]

    def last_change(self) -> int:
        return self._execute("SELECT coalesce(max(id), 0) FROM changes").fetchone()[0]

    def _unshelve(self, case: Case, now_ns: int, who: str, why: str) -> None:
        """Raise the case anew, unless the works that shelved it go on in another window."""
        is_for_works = next(
            (c.who == SYSTEM for c in self.history(case.alarm.id)[::-1] if c.action is Action.SHELVE), False
        )
        if is_for_works and (windows := self.windows(case.alarm.structure, now_ns, now_ns + 1)):
            self._step(case, now_ns, SYSTEM, Action.SHELVE, f"Maintenance: {windows[0].note}", windows[0].until_ns)
        else:
            self._step(case, now_ns, who, Action.UNSHELVE, why)

    def _cases(self, where: str, *values: object) -> list[Case]:
        def decoded(row: sqlite3.Row) -> Case:
            try:
                return decode_case(row["body"])
            except (ValueError, TypeError) as error:  # Each change holds a copy of its case.
                if history := self.history(row["id"]):
                    Damage(self._connection).note_row("cases", row["id"], error)
                    return history[-1].case
                raise

        return [*readable_rows("cases", self._execute(f"SELECT id, body FROM cases WHERE {where}", values), decoded)]

    def _step(
        self,
        case: Case,
        now_ns: int,
        who: str,
        action: Action,
        note: str,
        until_ns: int | None = None,
        outcome: Outcome | None = None,
    ) -> None:
        self._save(case.after(action, who != SYSTEM, until_ns, outcome), now_ns, who, action, note)

    def _save(self, case: Case, now_ns: int, who: str, action: Action, note: str) -> None:
        alarm, body = case.alarm, msgspec.json.encode(case)
        row = alarm.id, alarm.structure, alarm.raised_ns, alarm.cleared_ns, not case.is_over, body
        self._execute("REPLACE INTO cases VALUES (?, ?, ?, ?, ?, ?)", row)
        self._execute(
            "INSERT INTO changes VALUES (NULL, ?, ?, ?, ?, ?, ?)", (alarm.id, now_ns, who, action, note, body)
        )


def _changes(rows: sqlite3.Cursor) -> list[Change]:
    def decoded(row: sqlite3.Row) -> Change:
        return Change(row["id"], row["at_ns"], row["who"], Action(row["action"]), row["note"], decode_case(row["body"]))

    return [*readable_rows("changes", rows, decoded)]
