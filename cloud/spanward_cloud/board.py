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
    malformed: int = 0
