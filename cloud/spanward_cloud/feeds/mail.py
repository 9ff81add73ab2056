"""Mailing the console's recipients: their alarms as they come, and their reports after each week or month.

Weeks start on Monday. The periods are in the structure's time zone, and for the fleet in UTC. A cursor for each
recipient and report holds the end of the last period that was sent, so a report goes once, and late rather than never.
"""

import time
from collections.abc import Callable, Iterator
from datetime import timedelta
from functools import cache
from typing import NamedTuple
from zoneinfo import ZoneInfo

from spanward.times import SECOND_NS, Period, from_datetime, to_datetime
from spanward_cloud.background import Outage
from spanward_cloud.database.database import Database
from spanward_cloud.database.recipients import Recipient, Schedule
from spanward_cloud.feeds.addresses import Sender
from spanward_cloud.feeds.notify import Notifier
from spanward_cloud.settings import Address

_SETTLED_NS = 3600 * SECOND_NS  # The period's last records have come by then.
_TABLE = "[cloud.mail]"


class Letter(NamedTuple):
    subject: str
    body: str
    page: bytes


Write = Callable[[Database, str | None, Period], Letter | None]  # It is given a structure, or None for the fleet.


class Mail:
    def __init__(self, account: Address, console_url: str | None, write: Write) -> None:
        self._sender = cache(lambda address: Sender(account, _TABLE, address))
        self._sender("nobody@example.org")  # A bad account is refused at once.
        self._console_url, self._write = console_url, write

    def tell_alarms(self, database: Database, now_ns: int | None = None) -> bool:
        failures = []
        for number, recipient in database.recipients.by_id().items():
            notifier = Notifier(self._sender(recipient.address), f"recipient {number}", recipient, self._console_url)
            try:
                notifier.step(database, now_ns)
            except Outage as error:
                failures.append(f"{error} for {recipient.address}")
        if failures:
            raise Outage("; ".join(failures))
        return False

    def send_reports(self, database: Database, now_ns: int | None = None) -> bool:
        failed = []
        for recipient, cursor, structure, period in [*_due(database, now_ns or time.time_ns())]:
            letter = self._write(database, structure, period)
            name = f"{structure or 'fleet'}-{to_datetime(period[1] - 43_200 * SECOND_NS):%Y-%m-%d}.html"
            if not letter or self._sender(recipient.address).send(
                letter.subject, letter.body, page=(name, letter.page)
            ):
                database.move_cursor(cursor, period[1])
            else:
                failed.append(recipient.address)
        if failed:
            raise Outage(f"the mail server did not take a report for {', '.join(dict.fromkeys(failed))}")
        return False


def _due(database: Database, now_ns: int) -> Iterator[tuple[Recipient, str, str | None, Period]]:
    """Each report that is due. The first is of the period that is under way when its recipient is added."""
    for number, recipient in database.recipients.by_id().items():
        for structure in (recipient.structures or [None]) if recipient.reports != "never" else ():
            zone = database.inventory.described(structure).timezone if structure else "UTC"
            cursor = f"report {number} {recipient.reports} {structure or ''}"
            if not (sent_ns := database.cursor(cursor)):
                database.move_cursor(cursor, _start_ns(recipient.reports, now_ns, zone))
            elif sent_ns < (end_ns := _start_ns(recipient.reports, now_ns - _SETTLED_NS, zone)):
                yield recipient, cursor, structure, (sent_ns, end_ns)


def _start_ns(schedule: Schedule, time_ns: int, zone: str) -> int:
    """The start of the week or month that holds this time."""
    day = to_datetime(time_ns).astimezone(ZoneInfo(zone)).replace(hour=0, minute=0, second=0, microsecond=0)
    return from_datetime(day - timedelta(days=day.weekday()) if schedule == "weekly" else day.replace(day=1))
