"""What gateway and cloud tell each other, in MessagePack. A reader ignores keys that it does not know."""

import statistics
from collections.abc import Callable
from typing import Annotated, Any, Literal

import msgspec

from spanward.errors import InputError
from spanward.names import Id

_Count = Annotated[int, msgspec.Meta(ge=0, le=2**62)]
_Time = Annotated[int, msgspec.Meta(ge=0, le=2**63 - 1)]
_Level = Annotated[float, msgspec.Meta(ge=0, le=1e30)]
_Number = Annotated[float, msgspec.Meta(ge=-1e30, le=1e30)]
_Celsius = Annotated[float, msgspec.Meta(ge=-100, le=200)]
Axis = Literal["x", "y", "z"]

# Why a verdict is no evidence either way.
Doubt = Literal["clipped", "rate", "weather", "unfamiliar"]
FaultKind = Literal["silent", "stuck", "clipped", "noisy", "glitching", "gain", "rotated", "tone", "rate", "clock"]


class Verdict(msgspec.Struct, frozen=True):
    model: Id
    score: Annotated[float, msgspec.Meta(ge=0, le=1)]  # above 0.5, the window looks damaged
    doubt: Doubt | None = None


class Result(msgspec.Struct, frozen=True, tag="result"):
    """A window that passed the threshold. Without a model it has no verdict."""

    node: Id
    start_ns: _Time
    end_ns: _Time
    rms_g: _Level
    threshold_g: _Level
    temperature_c: _Celsius | None
    verdict: Verdict | None


class Jolt(msgspec.Struct, frozen=True, tag="jolt"):
    """Half a second in which a node shook far harder than traffic has ever made it."""

    node: Id
    axis: Axis
    end_ns: _Time
    peak_g: _Level
    over_usual: _Level


class Fault(msgspec.Struct, frozen=True):
    kind: FaultKind
    detail: Annotated[str, msgspec.Meta(max_length=300)]


class ChannelHealth(msgspec.Struct, frozen=True):
    axis: Axis
    mean_g: _Number
    noise_g: _Level
    level_g: _Level  # of its hardest half second
    bands_g: tuple[_Level, _Level, _Level, _Level]  # under traffic, from low frequencies to high
    tones_hz: tuple[_Level, ...]


class NodeHealth(msgspec.Struct, frozen=True):
    node: Id
    temperature_c: _Celsius | None
    channels: tuple[ChannelHealth, ...]
    kinship: _Number | None = None  # how closely its traffic follows that of another node, -1 to 1
    fault: Fault | None = None


class SurveyedMode(msgspec.Struct, frozen=True):
    frequency_hz: Annotated[float, msgspec.Meta(ge=1e-3, le=1e5)]
    damping_ratio: _Level
    shape: Annotated[dict[str, _Number], msgspec.Meta(min_length=1)]  # by channel, such as "n1_z"; the largest is 1


class Survey(msgspec.Struct, frozen=True, tag="survey"):
    """Up to ten minutes of a whole structure: each node's health, and the modes that the sound ones show."""

    start_ns: _Time
    end_ns: _Time
    nodes: tuple[NodeHealth, ...]
    modes: tuple[SurveyedMode, ...]

    def temperature_c(self) -> float | None:
        readings = [node.temperature_c for node in self.nodes if node.temperature_c is not None]
        return statistics.median(readings) if readings else None


Event = Result | Jolt | Survey


class Batch(msgspec.Struct, frozen=True):
    """About half a second of one structure. The gateway sends it until the cloud acknowledges its id."""

    gateway: Id
    id: _Count
    model: Id | None
    # Each is encoded on its own, so that one that cannot be read does not hold up the rest for ever.
    frames: list[bytes]
    events: list[bytes]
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


encode = msgspec.msgpack.encode


def _decoder(kind: Any, name: str) -> Callable[[bytes], Any]:
    decoder = msgspec.msgpack.Decoder(kind)

    def decode(payload: bytes) -> Any:
        try:
            return decoder.decode(payload)
        except (ValueError, RecursionError) as error:
            raise InputError(f"not a valid {name}: {error}") from error

    return decode


decode_event: Callable[[bytes], Event] = _decoder(Event, "event")
decode_batch: Callable[[bytes], Batch] = _decoder(Batch, "batch")
decode_ack: Callable[[bytes], Ack] = _decoder(Ack, "acknowledgement")
decode_status: Callable[[bytes], GatewayStatus] = _decoder(GatewayStatus, "gateway status")
