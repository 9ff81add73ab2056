"""Who changed the inventory, the users and the recipients, and when. Alarms and models have trails of their own."""

import sqlite3
from typing import NamedTuple


class Deed(NamedTuple):
    at_ns: int
    who: str
    structure: str  # It is empty if the deed concerns none.
    what: str


class Audit:
    """Writes join the caller's transaction."""

    def __init__(self, connection: sqlite3.Connection) -> None:
        self._execute = connection.execute

    def note(self, structure: str, now_ns: int, who: str, what: str) -> None:
        self._execute("INSERT INTO audit VALUES (NULL, ?, ?, ?, ?)", (now_ns, who, structure, what))

    def revision(self) -> int:
        """It rises with each deed."""
        return self._execute("SELECT coalesce(max(id), 0) FROM audit").fetchone()[0]

    def deeds(self, structure: str | None = None, most: int = -1) -> list[Deed]:
        """The latest deeds, newest first. A `structure` of None means all."""
        query = (
            "SELECT at_ns, who, structure, what FROM audit WHERE coalesce(? = structure, 1) ORDER BY id DESC LIMIT ?"
        )
        return [Deed(*row) for row in self._execute(query, (structure, most))]
