"""A structure's models, as the console and `spanward model list` show them."""

from dataclasses import dataclass
from datetime import datetime
from typing import Literal

from spanward.learning.candidates import HeldOutScores
from spanward.times import to_datetime
from spanward_cloud.database.registry import Choice, Registry, Run, Source, Version

_SHOWN = 50

Period = tuple[datetime, datetime]


def _period(period_ns: tuple[int, int]) -> Period:
    return to_datetime(period_ns[0]), to_datetime(period_ns[1])


@dataclass
class ScoresView:
    mcc: float | None  # Of single windows, against synthesised damage.
    highest_evidence: float  # Of the indicators that need no windows, such as the modes.
    share_judged: float

    @classmethod
    def of(cls, scores: HeldOutScores | None) -> ScoresView | None:
        return cls(scores.mcc, scores.evidence, scores.judged) if scores else None


@dataclass
class VersionView:
    version: int
    model: str
    status: Literal["active", "active, pinned", "earlier", "passed", "rejected"]
    objection: str | None
    source: Source
    made_at: datetime
    healthy: list[Period]
    damaged: list[Period]
    settings: dict[str, object]
    seed: int
    held_out_mcc: float
    tested: Period | None  # Later data, on which neither it nor the model then active was trained.
    scores: ScoresView | None
    active_scores: ScoresView | None
    outdated: bool  # It is of a baseline before the active one's.

    @classmethod
    def of(cls, version: Version, choices: list[Choice], outdated: bool) -> VersionView:
        status: Literal["active", "active, pinned", "earlier", "passed", "rejected"]
        if choices and choices[0].version == version.number:
            status = "active, pinned" if choices[0].pinned else "active"
        elif any(choice.version == version.number for choice in choices):
            status = "earlier"
        else:
            status = "rejected" if version.objection else "passed"
        return cls(
            version.number,
            version.model,
            status,
            version.objection,
            version.source,
            to_datetime(version.made_ns),
            [*map(_period, version.healthy_ns)],
            [*map(_period, version.damaged_ns)],
            version.settings,
            version.seed,
            version.held_out_mcc,
            _period(version.tested_ns) if version.tested_ns else None,
            ScoresView.of(version.scores),
            ScoresView.of(version.rival),
            outdated,
        )

    @property
    def mcc_comparison(self) -> str:
        """Its MCC on later data against that of the model then active, in words."""
        mcc, active_mcc = (scores.mcc if scores else None for scores in (self.scores, self.active_scores))
        return "–" if mcc is None or active_mcc is None else f"{mcc:.3f} against {active_mcc:.3f}"


@dataclass
class RunView:
    at: datetime
    who: str
    reason: str
    outcome: str

    @classmethod
    def of(cls, run: Run) -> RunView:
        return cls(
            to_datetime(run.at_ns), run.who, run.reason, run.outcome or ("Under way" if run.under_way else "Waiting")
        )


@dataclass
class ChoiceView:
    at: datetime
    who: str
    action: str
    version: int | None
    note: str


@dataclass
class RegistryView:
    """A structure's models. Its lists are newest first."""

    structure: str
    active: int | None
    pinned: bool
    baseline_from: datetime | None  # None means from the structure's first data.
    commissioned: bool  # Whether it has a version of that baseline.
    versions: list[VersionView]
    runs: list[RunView]
    choices: list[ChoiceView]
    rolls_back_to: int | None
    can_cancel_baseline: bool

    @classmethod
    def of(cls, registry: Registry, structure: str) -> RegistryView:
        choices, versions, baseline = (
            registry.choices(structure),
            registry.versions(structure),
            registry.baseline(structure),
        )
        earlier = registry.earlier(structure)
        return cls(
            structure,
            choices[0].version if choices else None,
            bool(choices) and choices[0].pinned,
            to_datetime(baseline.from_ns) if baseline.from_ns else None,
            registry.is_commissioned(structure),
            [
                VersionView.of(version, choices, registry.is_outdated(structure, version))
                for version in reversed(versions)
            ],
            [*map(RunView.of, registry.runs(structure, _SHOWN))],
            [ChoiceView(to_datetime(c.at_ns), c.who, c.action, c.version, c.note) for c in choices[:_SHOWN]],
            earlier.number if earlier and not registry.is_outdated(structure, earlier) else None,
            registry.can_cancel_baseline(structure),
        )
