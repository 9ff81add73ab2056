"""What becomes of an alarm once the data has raised it. It does no I/O and reads no clock.

A `Case` is an alarm with its stage, and each `Action` moves it on by the table `TRANSITIONS`.
- The data raises, updates, worsens and clears an alarm. People acknowledge, shelve, unshelve, close and comment,
  and correct the outcome of a case that is closed.
- Shelving only puts a case off, so it does not count as having seen it.
- Clearing does not end a case: it stays in view until it is closed. It is over once it is both cleared and closed.
- An alarm worsens if it returns after clearing, or has grown by `WORSE_BY` since it last called for attention. Whatever
  was done about it, it is then raised anew: unseen, and with no outcome. Unshelving raises it anew too.
- An update or a comment is possible at any stage, and leaves the stage as it is.

`database.cases` stores the cases, and takes the steps that follow from the clock and from maintenance windows.
"""

from collections.abc import Sequence
from enum import StrEnum

import msgspec
from msgspec.structs import replace

from spanward.errors import InputError
from spanward.monitor.alarms import WORSE_BY, Alarm
from spanward.times import SECOND_NS

_BEFORE_NS = 1200 * SECOND_NS
CLOUD_ITSELF = "_cloud"  # It stands for the structure of an alarm that concerns them all. No id can look like it.


class Stage(StrEnum):
    RAISED = "raised"
    ACKNOWLEDGED = "acknowledged"
    SHELVED = "shelved"
    CLEARED = "cleared"
    CLOSED = "closed"


class Action(StrEnum):
    RAISE = "raise"  # These four come from the data.
    UPDATE = "update"
    WORSEN = "worsen"
    CLEAR = "clear"
    ACKNOWLEDGE = "acknowledge"
    SHELVE = "shelve"
    UNSHELVE = "unshelve"
    CLOSE = "close"
    COMMENT = "comment"
    CORRECT = "correct"


class Outcome(StrEnum):
    DAMAGE = "damage"
    FALSE_ALARM = "false alarm"
    SENSOR = "sensor"
    PLANNED_WORKS = "planned works"


# For each stage, the actions that it allows and the stage to which each leads.
S, A = Stage, Action
TRANSITIONS = {
    S.RAISED:       {A.WORSEN: S.RAISED, A.CLEAR: S.CLEARED, A.CLOSE: S.CLOSED, A.SHELVE: S.SHELVED,
                     A.ACKNOWLEDGE: S.ACKNOWLEDGED},
    S.ACKNOWLEDGED: {A.WORSEN: S.RAISED, A.CLEAR: S.CLEARED, A.CLOSE: S.CLOSED, A.SHELVE: S.SHELVED},
    S.SHELVED:      {A.WORSEN: S.RAISED, A.CLEAR: S.CLEARED, A.CLOSE: S.CLOSED, A.SHELVE: S.SHELVED,
                     A.ACKNOWLEDGE: S.ACKNOWLEDGED, A.UNSHELVE: S.RAISED},
    S.CLEARED:      {A.WORSEN: S.RAISED, A.CLOSE: S.CLOSED, A.ACKNOWLEDGE: S.CLEARED},
    S.CLOSED:       {A.WORSEN: S.RAISED, A.CLEAR: S.CLOSED, A.CORRECT: S.CLOSED},
}  # fmt: skip


class Forbidden(InputError):
    """The alarm's stage does not allow the action."""


class Case(msgspec.Struct, frozen=True):
    alarm: Alarm
    called_size: float  # The size of its finding when it last called for attention.
    stage: Stage = Stage.RAISED
    calls: int = 1  # How often it has called for attention.
    seen: bool = False  # Whether a person has acted on it since its last call.
    shelved_until_ns: int | None = None
    outcome: Outcome | None = None
    grew_ns: int | None = None  # When it was last raised anew because it had grown, in the data's time.
    was_damage: bool = False  # It had been closed as damage before it was raised anew.
    ends_with_data: bool = False  # It is of a recording, and was still active when that ended.

    @property
    def last_raised_ns(self) -> int:
        """When the data last raised it."""
        return self.grew_ns or self.alarm.raised_ns

    @property
    def evidence_ns(self) -> tuple[int, int]:
        """The period whose raw data shows its latest raising."""
        return self.alarm.evidence_ns(self.last_raised_ns)

    @property
    def onset_ns(self) -> tuple[int, int]:
        """The period just before and after the change began."""
        return self.alarm.finding.since_ns - _BEFORE_NS, self.alarm.finding.since_ns + _BEFORE_NS // 2

    @property
    def urgency(self) -> tuple[object, ...]:
        """It sorts first what is about the structure, then what nobody has seen, then the newest."""
        return not self.alarm.is_critical, not self.needs_attention, -self.alarm.raised_ns

    @property
    def needs_attention(self) -> bool:
        return not self.seen and self.stage in (Stage.RAISED, Stage.CLEARED)

    @property
    def darkens_all(self) -> bool:
        """Whether it is about the cloud's own link, without which no structure is watched."""
        return (self.alarm.structure, self.alarm.cause) == (CLOUD_ITSELF, "link")

    @property
    def is_over(self) -> bool:
        return self.stage is Stage.CLOSED and self.alarm.cleared_ns is not None

    @property
    def is_dismissed(self) -> bool:
        """Whether it was closed as something other than damage."""
        return self.stage is Stage.CLOSED and self.outcome is not Outcome.DAMAGE

    def allows(self, action: Action) -> bool:
        repeated = action is Action.ACKNOWLEDGE and self.seen and self.stage is Stage.CLEARED
        return action in (Action.UPDATE, Action.COMMENT, *TRANSITIONS[self.stage]) and not repeated

    def meaning_of(self, alarm: Alarm) -> Action:
        """The action that it amounts to when the monitor now reports this case's alarm as `alarm`."""
        if alarm.cleared_ns is not None:
            return Action.CLEAR if self.alarm.cleared_ns is None else Action.UPDATE
        worse = self.alarm.cleared_ns is not None or alarm.finding.size > WORSE_BY * self.called_size
        return Action.WORSEN if worse else Action.UPDATE

    def after(
        self, action: Action, by_person: bool, until_ns: int | None = None, outcome: Outcome | None = None
    ) -> Case:
        """The case as it stands after the action. Raises `Forbidden` if its stage does not allow that."""
        if not self.allows(action):
            raise Forbidden(f"cannot {action} this alarm: it is {self.stage}{' and seen' * (self.stage is S.CLEARED)}")
        if action in (Action.UPDATE, Action.COMMENT):
            return self
        stage = TRANSITIONS[self.stage][action]
        if stage is Stage.RAISED:
            grew_ns = self.alarm.renewed_ns if action is Action.WORSEN else self.grew_ns
            was_damage = self.was_damage or self.outcome is Outcome.DAMAGE
            return Case(
                self.alarm, self.alarm.finding.size, calls=self.calls + 1, grew_ns=grew_ns, was_damage=was_damage
            )
        return replace(
            self,
            stage=stage,
            seen=self.seen or (by_person and action is not Action.SHELVE),
            shelved_until_ns=until_ns if stage is Stage.SHELVED else None,
            outcome=outcome or self.outcome,
        )


def by_urgency(cases: Sequence[Case]) -> list[Case]:
    """The most pressing first, and of equals the newest."""
    return sorted(cases, key=lambda case: case.urgency)
