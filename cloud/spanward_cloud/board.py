"""The present, as the ingest thread last saw it, for the other threads to read."""

from dataclasses import dataclass, field

from spanward.wire.messages import GatewayStatus
from spanward_cloud.monitor import Status


@dataclass
class Board:
    """Values are replaced whole or by key, never changed in place, so readers need no lock."""

    names: dict[str, str]  # of structures, by id
    statuses: list[Status] = field(default_factory=list)
    gateways: dict[str, GatewayStatus] = field(default_factory=dict)
    problems: dict[str, str] = field(default_factory=dict)
    refused: int = 0

    def note(self, part: str, problem: str | None) -> bool:
        """Returns whether that part has begun or ceased to have a problem."""
        had_one = part in self.problems
        if problem:
            self.problems[part] = problem
        else:
            self.problems.pop(part, None)
        return had_one != bool(problem)
