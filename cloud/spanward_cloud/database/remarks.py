"""What engineers have written on reports. A remark is never changed; a later one may amend it."""

import sqlite3
from typing import NamedTuple

from spanward.errors import InputError


class Remark(NamedTuple):
    since_ns: int  # The period of the report that it was written on.
    until_ns: int
    at_ns: int
    who: str  # The user.
    name: str  # The name under which it is signed.
    text: str


class Remarks:
    """Writes join the caller's transaction."""

    def __init__(self, connection: sqlite3.Connection) -> None:
        self._execute = connection.execute

    def add(self, structure: str, remark: Remark) -> None:
        if not (remark.name.strip() and remark.text.strip()):
            raise InputError("a remark needs a text and a name")
        self._execute("INSERT INTO remarks VALUES (NULL, ?, ?, ?, ?, ?, ?, ?)", (structure, *remark))

    def during(self, structure: str, since_ns: int, until_ns: int) -> list[Remark]:
        """The remarks on reports that end in the period, oldest first."""
        query = (
            f"SELECT {', '.join(Remark._fields)} FROM remarks WHERE structure = ? AND until_ns > ? AND until_ns <= ?"
        )
        return [Remark(*row) for row in self._execute(f"{query} ORDER BY id", (structure, since_ns, until_ns))]
