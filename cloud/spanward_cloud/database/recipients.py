"""The people who are told by mail, and of what."""

import sqlite3
from typing import Annotated, Literal

import msgspec

from spanward.errors import InputError
from spanward.monitor.alarms import Kind
from spanward.names import Id
from spanward_cloud.database.audit import Audit
from spanward_cloud.database.damage import readable_rows

Schedule = Literal["never", "weekly", "monthly"]


class Recipient(msgspec.Struct, frozen=True):
    address: Annotated[str, msgspec.Meta(pattern=r"\A[A-Za-z0-9_.+-]{1,64}@[A-Za-z0-9.-]{1,189}\Z")]
    kinds: tuple[Kind, ...] = ()
    structures: tuple[Id, ...] = ()  # Empty means all.
    reports: Schedule = "never"  # That of the fleet, or that of each structure which is named.


_decode = msgspec.json.Decoder(Recipient).decode


class Recipients:
    """Writes join the caller's transaction."""

    def __init__(self, connection: sqlite3.Connection) -> None:
        self._execute = connection.execute
        self._audit = Audit(connection)

    def by_id(self) -> dict[int, Recipient]:
        rows = self._execute("SELECT id, body FROM recipients ORDER BY id")
        return dict(readable_rows("recipients", rows, lambda row: (row["id"], _decode(row["body"]))))

    def set(self, recipient: Recipient, now_ns: int, who: str) -> None:
        """Add a recipient, or change the one with that address."""
        try:
            _decode(body := msgspec.json.encode(recipient))
        except msgspec.ValidationError:
            raise InputError(f"'{recipient.address:.80}' is not a mail address such as duty@example.org") from None
        known = (number for number, each in self.by_id().items() if each.address.lower() == recipient.address.lower())
        self._execute("REPLACE INTO recipients VALUES (?, ?)", (next(known, None), body))
        what = f"alarms: {', '.join(recipient.kinds) or 'none'}; reports: {recipient.reports}"
        self._audit.note(
            "", now_ns, who, f"{recipient.address} is told of {', '.join(recipient.structures) or 'all'}; {what}"
        )

    def remove(self, number: int, now_ns: int, who: str) -> None:
        if (recipient := self.by_id().get(number)) is None:
            raise InputError("there is no such recipient")
        self._execute("DELETE FROM recipients WHERE id = ?", (number,))
        self._audit.note("", now_ns, who, f"{recipient.address} is no longer told")
