"""Telling people of alarms, through Apprise.

There is no queue. Each step compares the cases with the last notice that the address got of each, and sends:
- "Cleared", if the address has heard of the alarm and it has cleared since;
- otherwise nothing, unless the case needs attention;
- "ALARM", or "Cleared unseen", if the address has not heard of its latest call for attention;
- "Still unacknowledged", every `repeat_min` after that.

Link and status alarms with the same news share one notification, which waits up to 20 s for more of them.
Critical alarms go first. A notice is stored in the database only once the service has taken it, so an outage delays it
and a crash may repeat it. It is forgotten when its case is over.
"""

import hashlib
import logging
import time
from collections import defaultdict
from collections.abc import Iterator

import apprise

from spanward.errors import InputError
from spanward.settings import is_loopback
from spanward.times import SECOND_NS, readable
from spanward.words import counted, listed
from spanward_cloud.background import Outage
from spanward_cloud.database.database import Database
from spanward_cloud.database.notified import Notice
from spanward_cloud.lifecycle import CLOUD_ITSELF, Case
from spanward_cloud.settings import Notify

logging.getLogger("apprise").setLevel(logging.CRITICAL)  # It would log addresses, which hold secrets.

_GROUPED = "link", "status"
_GATHER_NS = 10 * SECOND_NS
_MOST_NAMED = 3


class Notifier:
    def __init__(self, settings: Notify, console_url: str | None) -> None:
        url = settings.address()
        service = apprise.Apprise.instantiate(url)
        if service is None:
            raise InputError(
                "a url in [[cloud.notify]] is not one that Apprise knows; see github.com/caronc/apprise/wiki"
            )
        local = is_loopback(str(service.host or ""))
        if settings.url and (service.password or not local):
            raise InputError("a url in [[cloud.notify]] may hold a secret: give it through url_file or url_env")
        if service.password and service.protocol and not (service.secure or local):
            raise InputError("a url in [[cloud.notify]] would send its password in clear text: use its secure scheme")
        self.name = str(service.service_name)
        self._apprise = apprise.Apprise(service)
        self._target = hashlib.sha256(repr((url, settings.kinds, settings.structures)).encode()).hexdigest()[:16]
        self._settings = settings
        self._console_url = console_url

    def step(self, database: Database, now_ns: int | None = None) -> bool:
        now_ns = now_ns or time.time_ns()
        notices = database.notified.latest(self._target)
        cases = {case.alarm.id: case for case in database.cases.live() if self._concerns_us(case)}
        cases |= {
            alarm_id: case for alarm_id in notices.keys() - cases.keys() if (case := database.cases.get(alarm_id))
        }
        due = [
            (news, case) for case in cases.values() if (news := self._news(case, notices.get(case.alarm.id), now_ns))
        ]
        failed = 0
        for news, group in _grouped(due, now_ns):
            if self.send(*self._wording(news, group, database)):
                self._note(database, group, now_ns)
            else:
                failed += 1  # A notification that the service refuses must not hold up the others.
        told_of = {case.alarm.id for _, case in due}
        self._note(database, [case for case in cases.values() if case.is_over and case.alarm.id not in told_of], now_ns)
        if failed:
            raise Outage(f"{self.name} did not take {counted(failed, 'notification')}")
        return False

    def send(self, title: str, body: str, kind: apprise.NotifyType = apprise.NotifyType.INFO) -> bool:
        # Saying that it is text has Apprise escape it for services that take HTML or Markdown.
        return bool(self._apprise.notify(body, " ".join(title.split()), kind, body_format=apprise.NotifyFormat.TEXT))

    def _concerns_us(self, case: Case) -> bool:
        structures, kind = self._settings.structures, case.alarm.finding.kind
        ours = not structures or case.alarm.structure in (*structures, CLOUD_ITSELF)
        # Whoever relies on structural alarms needs to know when none could come.
        return ours and (kind in self._settings.kinds or (kind == "status" and "structural" in self._settings.kinds))

    def _news(self, case: Case, notice: Notice | None, now_ns: int) -> str | None:
        cleared = case.alarm.cleared_ns is not None
        if notice and cleared and not notice.cleared:
            return "Cleared"
        if not case.needs_attention:
            return None
        if notice is None or notice.calls != case.calls:
            return "Cleared unseen" if cleared else "ALARM"
        overdue = 0 < self._settings.repeat_min * 60 * SECOND_NS <= now_ns - notice.at_ns
        return "Still unacknowledged" if overdue else None

    def _note(self, database: Database, cases: list[Case], now_ns: int) -> None:
        for case in cases:
            with database.transaction():
                if case.is_over:
                    database.notified.forget(self._target, case.alarm.id)
                else:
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
            "\n\n".join(head + self._paragraph(case) for head, case in zip(heads, cases, strict=True)),
            apprise.NotifyType.INFO if news == "Cleared" else kind,
        )

    def _paragraph(self, case: Case) -> str:
        alarm = case.alarm
        lines = [alarm.finding.message, f"Raised {readable(alarm.raised_ns)}."]
        if case.grew_ns:
            lines[1] += f" It grew, and was raised anew {readable(case.grew_ns)}."
        if alarm.cleared_ns:
            lines[1] += f" Cleared {readable(alarm.cleared_ns)}."
        if self._console_url:
            lines.append(f"{self._console_url.rstrip('/')}/alarms/{alarm.id}")
        return "\n".join(lines)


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
