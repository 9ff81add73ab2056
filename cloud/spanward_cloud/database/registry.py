"""Each structure's baselines, the versions of its model, its training runs, and who made which version active."""

import sqlite3
from itertools import pairwise
from typing import Literal, NamedTuple

import msgspec

from spanward.errors import InputError
from spanward.learning.candidates import HeldOutScores

Source = Literal["commissioned", "retrained", "file"]


class Version(msgspec.Struct, frozen=True):
    model: str
    baseline: int  # The baseline's id. Every structure starts with baseline 0.
    source: Source
    made_ns: int
    settings: dict[str, object]
    seed: int
    healthy_ns: list[tuple[int, int]]
    damaged_ns: list[tuple[int, int]]
    held_out_mcc: float
    tested_ns: tuple[int, int] | None = None
    scores: HeldOutScores | None = None
    rival: HeldOutScores | None = None  # The active model's scores on the same data.
    objection: str | None = None  # Why it was rejected.
    number: int = 0


class BaselinePeriod(NamedTuple):
    """When a baseline begins. Its times are those of the data, not of the wall clock."""

    id: int = 0
    from_ns: int = 0  # The structure is healthy from then on.
    damaged_until_ns: int | None = None  # It was damaged until then, when repairs began.


class Choice(NamedTuple):
    at_ns: int = 0
    who: str = ""
    action: str = ""
    version: int | None = None  # The version that is active afterwards.
    pinned: bool = False
    note: str = ""


class Run(NamedTuple):
    id: int
    at_ns: int
    who: str
    reason: str
    until_ns: int | None  # The end of the data when the run began. None means that it still waits.
    findings: int  # How many alarms people had called damage, or false, when it began.
    under_way: bool
    failed: bool
    outcome: str


_decode = msgspec.json.Decoder(Version).decode


class Registry:
    """Writes join the caller's transaction."""

    def __init__(self, connection: sqlite3.Connection) -> None:
        self._execute = connection.execute

    def versions(self, structure: str) -> list[Version]:
        rows = self._execute("SELECT body FROM versions WHERE structure = ? ORDER BY number", (structure,))
        return [_decode(body) for (body,) in rows]

    def version(self, structure: str, number: int) -> Version:
        query = "SELECT body FROM versions WHERE structure = ? AND number = ?"
        if row := self._execute(query, (structure, min(max(number, 0), 2**62))).fetchone():
            return _decode(row["body"])
        raise InputError(f"{structure} has no version {number}. `spanward model list {structure}` shows them.")

    def add(self, structure: str, version: Version) -> Version:
        (count,) = self._execute("SELECT count(*) FROM versions WHERE structure = ?", (structure,)).fetchone()
        version = msgspec.structs.replace(version, number=count + 1)
        row = structure, version.number, version.model, msgspec.json.encode(version)
        self._execute("INSERT INTO versions VALUES (?, ?, ?, ?)", row)
        return version

    def choices(self, structure: str, most: int = -1) -> list[Choice]:
        """The structure's choices, newest first."""
        query = f"SELECT {', '.join(Choice._fields)} FROM choices WHERE structure = ? ORDER BY id DESC LIMIT ?"
        return [Choice(*row)._replace(pinned=bool(row["pinned"])) for row in self._execute(query, (structure, most))]

    def choice(self, structure: str) -> Choice:
        return next(iter(self.choices(structure, 1)), Choice())

    def active(self, structure: str) -> Version | None:
        number = self.choice(structure).version
        return self.version(structure, number) if number else None

    def chosen_after(self, after_id: int) -> list[tuple[int, str, str]]:
        """For each structure with a choice after `after_id`: its latest choice's id, its name and its active model."""
        rows = self._execute(
            "SELECT id, structure, model FROM (SELECT max(id) AS id, structure, version AS number FROM choices "
            "NOT INDEXED WHERE id > ? GROUP BY structure) JOIN versions USING (structure, number) ORDER BY id",
            (after_id,),
        )
        return [(choice_id, structure, model) for choice_id, structure, model in rows]

    def promote(self, structure: str, number: int, now_ns: int, who: str, note: str = "") -> None:
        pinned = self.choice(structure).pinned
        self._choose(structure, Choice(now_ns, who, "promote", self.version(structure, number).number, pinned, note))

    def pin(self, structure: str, pinned: bool, now_ns: int, who: str, note: str = "") -> None:
        if (version := self.choice(structure).version) is None:
            raise InputError(f"{structure} has no model yet")
        self._choose(structure, Choice(now_ns, who, "pin" if pinned else "unpin", version, pinned, note))

    def earlier(self, structure: str) -> Version | None:
        """The version that the active one replaced."""
        stack: list[int | None] = []
        for choice in reversed(self.choices(structure)):
            if choice.action == "roll back":
                stack.pop()
            elif stack[-1:] != [choice.version]:
                stack.append(choice.version)
        return self.version(structure, stack[-2]) if len(stack) >= 2 and stack[-2] else None

    def is_outdated(self, structure: str, version: Version) -> bool:
        """Whether a version knows the structure only as it was before the active one was commissioned anew."""
        active = self.active(structure)
        return active is not None and active.source != "file" and version.baseline < active.baseline

    def roll_back(self, structure: str, now_ns: int, who: str, note: str = "") -> None:
        """Go back to the version that the active one replaced. That is pinned, or the next run would undo this."""
        if (earlier := self.earlier(structure)) is None:
            raise InputError(f"{structure} has no earlier model to go back to")
        if self.is_outdated(structure, earlier):
            raise InputError(
                f"version {earlier.number} is of the baseline before this one, and would take all that has changed "
                "since for damage. If you mean that, promote it and pin it"
            )
        self._choose(structure, Choice(now_ns, who, "roll back", earlier.number, True, note))

    def _choose(self, structure: str, choice: Choice) -> None:
        self._execute("INSERT INTO choices VALUES (NULL, ?, ?, ?, ?, ?, ?, ?)", (structure, *choice))

    def baseline(self, structure: str) -> BaselinePeriod:
        query = "SELECT id, from_ns, damaged_until_ns FROM baselines WHERE structure = ? ORDER BY id DESC LIMIT 1"
        return BaselinePeriod(*self._execute(query, (structure,)).fetchone() or ())

    def is_commissioned(self, structure: str) -> bool:
        """Whether the structure has a version of its latest baseline."""
        rows = self._execute("SELECT body FROM versions WHERE structure = ? ORDER BY number DESC", (structure,))
        baseline = self.baseline(structure).id
        return any(_decode(body).baseline == baseline for (body,) in rows)

    def start_baseline(
        self, structure: str, from_ns: int, damaged_until_ns: int | None, now_ns: int, who: str, note: str
    ) -> BaselinePeriod:
        self._execute("INSERT INTO baselines VALUES (NULL, ?, ?, ?)", (structure, from_ns, damaged_until_ns))
        self._choose(structure, Choice(now_ns, who, "new baseline", self.choice(structure).version, False, note))
        return self.baseline(structure)

    def can_cancel_baseline(self, structure: str) -> bool:
        return bool(self.baseline(structure).id) and not self.is_commissioned(structure)

    def cancel_baseline(self, structure: str, now_ns: int, who: str, note: str) -> None:
        """Give up a baseline that is still being learned. A version that was pinned before it is pinned again."""
        if not self.can_cancel_baseline(structure):
            raise InputError(f"{structure} is learning no new baseline")
        self._execute("DELETE FROM baselines WHERE id = ?", (self.baseline(structure).id,))
        latest, *_ = choices = [*self.choices(structure), Choice()]
        before = next((earlier for choice, earlier in pairwise(choices) if choice.action == "new baseline"), Choice())
        pinned = latest.pinned or (before.pinned and before.version == latest.version)
        self._choose(structure, Choice(now_ns, who, "cancel baseline", latest.version, pinned, note))

    def runs(self, structure: str, most: int = -1) -> list[Run]:
        """The structure's training runs, newest first."""
        query = f"SELECT {', '.join(Run._fields)} FROM runs WHERE structure = ? ORDER BY id DESC LIMIT ?"
        return [Run(*row) for row in self._execute(query, (structure, most))]

    def ask(self, structure: str, now_ns: int, who: str, reason: str) -> int:
        """Request a training run, and return its id. A request that already waits stands for this one too."""
        for run in self.runs(structure, 1):
            if run.until_ns is None:
                return run.id
        row = structure, now_ns, who, reason
        return self._execute("INSERT INTO runs VALUES (NULL, ?, ?, ?, ?, NULL, 0, 0, 0, '')", row).lastrowid or 0

    def begin(self, run: int, until_ns: int, findings: int) -> None:
        self._execute(
            "UPDATE runs SET until_ns = ?, findings = ?, under_way = 1 WHERE id = ?", (until_ns, findings, run)
        )

    def end(self, run: int, outcome: str, failed: bool = False) -> None:
        self._execute("UPDATE runs SET under_way = 0, failed = ?, outcome = ? WHERE id = ?", (failed, outcome, run))

    def interrupt(self, run: int) -> None:
        query = "UPDATE runs SET under_way = 0, outcome = 'Interrupted' WHERE id = ? AND under_way"
        self._execute(query, (run,))

    def reopen(self) -> None:
        """Make the runs that a stop cut short wait again."""
        self._execute("UPDATE runs SET under_way = 0, until_ns = NULL WHERE under_way")
