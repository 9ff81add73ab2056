"""Telling people of alarms, through Apprise.

There is no queue. Each step compares the cases with the last notice that the address got of each, and sends:
- "Cleared", if the address has heard of the alarm and it has cleared since;
- "Came and went", if it was raised and has closed itself before the address could be told;
- otherwise nothing, unless the case needs attention;
- "ALARM", or "Cleared unseen", if the address has not heard of its latest call for attention;
- "Still unacknowledged", every `repeat_min` after that.

Link and status alarms with the same news share one notification, which waits up to 20 s for more of them.
Critical alarms go first. A notice is stored in the database only once the service has taken it, so an outage delays it
and a crash may repeat it. It is forgotten when its case is over.
A cursor follows the changes of which all has been told.
"""

import hashlib
import time
from collections import defaultdict
from collections.abc import Iterator
from typing import get_args

import apprise

from spanward.monitor.alarms import Kind
from spanward.times import SECOND_NS, readable
from spanward.words import counted, listed
from spanward_cloud.background import Outage
from spanward_cloud.database.cases import Change
from spanward_cloud.database.database import Database
from spanward_cloud.database.notified import Notice
from spanward_cloud.database.recipients import Recipient
from spanward_cloud.feeds.addresses import Sender
from spanward_cloud.lifecycle import CLOUD_ITSELF, Action, Case
from spanward_cloud.settings import Notify

_GROUPED = "link", "status"
_GATHER_NS = 10 * SECOND_NS
_MOST_NAMED = 3
_REPEAT_MIN = 60.0


class Notifier:
    def __init__(self, sender: Sender, target: str, wishes: Notify | Recipient, console_url: str | None) -> None:
        """What it has sent is stored under `target`."""
        self.sender = sender
        self._target, self._wishes, self._console_url = target, wishes, console_url
        self._repeat_ns = (wishes.repeat_min if isinstance(wishes, Notify) else _REPEAT_MIN) * 60 * SECOND_NS

    @classmethod
    def of(cls, settings: Notify, console_url: str | None) -> Notifier:
        # The first release had no status alarms, and its addresses keep their names.
        kinds = settings.kinds[:-1] if settings.kinds == get_args(Kind) else settings.kinds
        target = hashlib.sha256(repr((settings.address(), kinds, settings.structures)).encode()).hexdigest()[:16]
        return cls(Sender(settings, "[[cloud.notify]]"), target, settings, console_url)

    def step(self, database: Database, now_ns: int | None = None) -> bool:
        now_ns, cursor, last_change = now_ns or time.time_ns(), f"notified {self._target}", database.cases.last_change()
        if not database.cursor(cursor):  # A new address is not told of the past.
            database.move_cursor(cursor, last_change + 1)
        notices, changes = (
            database.notified.latest(self._target),
            database.cases.changes_after(database.cursor(cursor) - 1, -1),
        )
        cases = {case.alarm.id: case for case in database.cases.live() if self._concerns_us(case)}
        ids = {*notices, *(alarm_id for alarm_id, case in _last_called(changes).items() if self._concerns_us(case))}
        cases |= {alarm_id: case for alarm_id in ids - cases.keys() if (case := database.cases.get(alarm_id))}
        due = [
            (news, case) for case in cases.values() if (news := self._news(case, notices.get(case.alarm.id), now_ns))
        ]
        untold, failed = len(due), 0
        for news, group in _grouped(due, now_ns):
            if self.sender.send(*self._wording(news, group, database)):
                self._note(database, group, now_ns)
                untold -= len(group)
            else:
                failed += 1  # A notification that the service refuses must not hold up the others.
        if failed:
            raise Outage(f"{self.sender.name} did not take {counted(failed, 'notification')}")
        if changes and not untold:
            database.move_cursor(cursor, changes[-1].id + 1)
            with database.transaction():
                for case in (case for case in cases.values() if case.is_over):
                    database.notified.forget(self._target, case.alarm.id)
        return False

    def _concerns_us(self, case: Case) -> bool:
        structures, kind = self._wishes.structures, case.alarm.finding.kind
        ours = not structures or case.alarm.structure in (*structures, CLOUD_ITSELF)
        # Whoever relies on structural alarms needs to know when none could come.
        return ours and (kind in self._wishes.kinds or (kind == "status" and "structural" in self._wishes.kinds))

    def _news(self, case: Case, notice: Notice | None, now_ns: int) -> str | None:
        cleared = case.alarm.cleared_ns is not None
        if notice and cleared and not notice.cleared:
            return "Cleared"
        if case.is_over and not (notice or case.seen):
            return "Came and went"
        if not case.needs_attention:
            return None
        if notice is None or notice.calls != case.calls:
            return "Cleared unseen" if cleared else "ALARM"
        overdue = 0 < self._repeat_ns <= now_ns - notice.at_ns
        return "Still unacknowledged" if overdue else None

    def _note(self, database: Database, cases: list[Case], now_ns: int) -> None:
        with database.transaction():
            for case in cases:
                notice = Notice(now_ns, case.calls, case.alarm.cleared_ns is not None)
                database.notified.note(self._target, case.alarm.id, notice)

    def _wording(self, news: str, cases: list[Case], database: Database) -> tuple[str, str, apprise.NotifyType]:
        """The notification's title, body and type."""
        alarm = cases[0].alarm
        names = [
            "All structures" if name == CLOUD_ITSELF else database.inventory.described(name).title
            for name in (case.alarm.structure for case in cases)
        ]
        named = [*names[:_MOST_NAMED], *([counted(len(names) - _MOST_NAMED, "other")] if names[_MOST_NAMED:] else [])]
        heads = [f"{name}: " for name in names] if alarm.finding.kind == "status" and names[1:] else [""] * len(names)
        kind = apprise.NotifyType.FAILURE if alarm.is_critical else apprise.NotifyType.WARNING
        return (
            f"{news}: {listed(named)}, {alarm.finding.kind}",
            "\n\n".join(head + self._paragraph(case, database) for head, case in zip(heads, cases, strict=True)),
            apprise.NotifyType.INFO if news == "Cleared" else kind,
        )

    def _paragraph(self, case: Case, database: Database) -> str:
        alarm, entry = case.alarm, database.inventory.entries(case.alarm.structure).get(case.alarm.structure)
        lines = [
            entry.with_names(alarm.finding.message) if entry else alarm.finding.message,
            f"Raised {readable(alarm.raised_ns)}.",
        ]
        if case.grew_ns:
            lines[1] += f" It grew, and was raised anew {readable(case.grew_ns)}."
        if alarm.cleared_ns:
            lines[1] += f" Cleared {readable(alarm.cleared_ns)}."
        if self._console_url:
            lines.append(f"{self._console_url.rstrip('/')}/alarms/{alarm.id}")
        return "\n".join(lines)


def _last_called(changes: list[Change]) -> dict[str, Case]:
    """The cases that have called for attention in these changes, and were not then shelved."""
    called = {}
    for change in changes:
        if change.case.needs_attention and not change.case.alarm.cleared_ns:
            called[change.case.alarm.id] = change.case
        elif change.action is Action.SHELVE:
            called.pop(change.case.alarm.id, None)
    return called


def _grouped(due: list[tuple[str, Case]], now_ns: int) -> Iterator[tuple[str, list[Case]]]:
    """The notifications to send now, each with its news and its cases. Critical ones come first."""
    groups: dict[tuple[str, str], list[Case]] = defaultdict(list)
    for news, case in sorted(due, key=lambda pair: not pair[1].alarm.is_critical):
        kind = case.alarm.finding.kind
        groups[news, kind if kind in _GROUPED else case.alarm.id].append(case)
    for (news, key), cases in groups.items():
        ages_ns = [now_ns - (case.alarm.cleared_ns or case.last_raised_ns) for case in cases]
        if not (key in _GROUPED and 0 <= min(ages_ns) < _GATHER_NS and max(ages_ns) < 2 * _GATHER_NS):
            yield news, cases
