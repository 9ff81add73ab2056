"""What gateway and cloud tell each other, in MessagePack. A reader ignores keys that it does not know."""

from typing import Annotated, Literal, TypeVar

import msgspec

from spanward.errors import InputError
from spanward.names import Id

_Count = Annotated[int, msgspec.Meta(ge=0, le=2**62)]
_Time = Annotated[int, msgspec.Meta(ge=0, le=2**63 - 1)]
_Level = Annotated[float, msgspec.Meta(ge=0, le=1e12)]

# Why a verdict is no evidence either way.
Doubt = Literal["clipped", "rate", "weather", "unfamiliar", "weak model"]


class Verdict(msgspec.Struct, frozen=True):
    model: Id
    score: Annotated[float, msgspec.Meta(ge=0, le=1)]  # above 0.5, the window looks damaged
    weight: Annotated[float, msgspec.Meta(ge=-1, le=1)]  # what it adds to the evidence; 1 is an alarm
    doubt: Doubt | None = None


class Result(msgspec.Struct, frozen=True):
    """A window that passed the threshold. Without a model it has no verdict."""

    node: Id
    start_ns: _Time
    end_ns: _Time
    rms_g: _Level
    threshold_g: _Level
    temperature_c: Annotated[float, msgspec.Meta(ge=-100, le=200)] | None
    verdict: Verdict | None


class Batch(msgspec.Struct, frozen=True):
    """About a second of one structure. The gateway sends it until the cloud acknowledges its id."""

    gateway: Id
    id: _Count
    model: Id | None
    frames: list[bytes]
    results: list[Result]
    version: Literal[1] = 1


class Ack(msgspec.Struct, frozen=True):
    batches: list[_Count]
    version: Literal[1] = 1


class GatewayStatus(msgspec.Struct, frozen=True):
    """Retained, and the gateway's last will. Counts run from its start."""

    online: bool
    models: dict[Id, Id | None] = {}  # by structure; None is "learning"
    frames: _Count = 0
    malformed: _Count = 0
    repeated: _Count = 0
    missed: _Count = 0
    backlog_bytes: _Count = 0
    version: Literal[1] = 1


Message = TypeVar("Message", Batch, Ack, GatewayStatus)
encode = msgspec.msgpack.encode


def decode(payload: bytes, kind: type[Message]) -> Message:
    try:
        return msgspec.msgpack.decode(payload, type=kind)
    except (ValueError, RecursionError) as error:
        raise InputError(f"not a valid {kind.__name__}: {error}") from error
