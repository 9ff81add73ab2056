"""What gateway and cloud tell each other, in MessagePack. A reader ignores keys that it does not know.

The names of fields and tags are the format, on the wire and in the cloud's database. To rename one in the code, keep
its stored name with `msgspec.field(name=…)`.
"""

from collections.abc import Callable
from typing import Annotated, Any, Literal, overload

import msgspec

from spanward.arrays import Flags, Floats
from spanward.dsp import profiles
from spanward.errors import InputError
from spanward.names import Id
from spanward.recordings.channels import Channel, temperature_reading
from spanward.times import SECOND_NS
from spanward.wire.compression import compress, decompress

LARGEST_PARCEL_BYTES = 4 << 20
MAX_STRUCTURES = 1000
MAX_NODES = 1000  # of one structure
MAX_PERIODS = 200
LONGEST_PROBLEM = 500
SPECTRUM_STEP_HZ = 0.25
SPECTRUM_BINS = 200
INTERVAL_NS = 600 * SECOND_NS  # The length of a full analysis interval.
WINDOW_SLACK_NS = 1000  # By rounding, a window may end this much after its interval.
DAMAGED_ABOVE = 0.5  # A window with a higher score looks damaged.

_Count = Annotated[int, msgspec.Meta(ge=0, le=2**62)]
_Time = Annotated[int, msgspec.Meta(ge=0, le=2**63 - 1)]
_Level = Annotated[float, msgspec.Meta(ge=0, le=1e30)]
_Number = Annotated[float, msgspec.Meta(ge=-1e30, le=1e30)]
_Words = Annotated[str, msgspec.Meta(max_length=LONGEST_PROBLEM)]
_Celsius = Annotated[float, msgspec.Meta(ge=-100, le=200)]
Axis = Literal["x", "y", "z"]

# Why a verdict is no evidence either way.
Doubt = Literal["clipped", "rate", "weather", "unfamiliar"]
FaultKind = Literal["silent", "stuck", "clipped", "noisy", "glitching", "gain", "rotated", "tone", "rate", "clock"]


@overload
def looks_damaged(score: float) -> bool: ...
@overload
def looks_damaged(score: Floats) -> Flags: ...
def looks_damaged(score: float | Floats) -> bool | Flags:
    return score > DAMAGED_ABOVE


class Verdict(msgspec.Struct, frozen=True):
    model: Id
    score: Annotated[float, msgspec.Meta(ge=0, le=1)]
    doubt: Doubt | None = None

    @property
    def looks_damaged(self) -> bool:
        return looks_damaged(self.score)


class WindowResult(msgspec.Struct, frozen=True, tag="result"):
    """A window that passed the threshold. Without a model it has no verdict."""

    node: Id
    start_ns: _Time
    end_ns: _Time
    rms_g: _Level
    threshold_g: _Level
    temperature_c: _Celsius | None
    verdict: Verdict | None


class ShockEvent(msgspec.Struct, frozen=True, tag="jolt"):
    """A node has shaken far harder than traffic has ever made it. Or, as a sequel, a peak in such a shock."""

    node: Id
    axis: Axis
    end_ns: _Time
    peak_g: _Level  # The furthest from rest so far.
    over_traffic: _Level = msgspec.field(name="over_usual")  # In multiples of the hardest traffic; 0 if none is known.
    clipped: bool = False
    is_sequel: bool = False  # It adds to a shock that this node or another has reported, and raises no alarm alone.


class Fault(msgspec.Struct, frozen=True):
    kind: FaultKind
    detail: Annotated[str, msgspec.Meta(max_length=300)]


class ChannelHealth(msgspec.Struct, frozen=True):
    axis: Axis
    mean_g: _Number
    noise_g: _Level
    level_g: _Level  # The level of its hardest half second.
    bands_g: tuple[_Level, _Level, _Level, _Level]  # Its strength under traffic, from low frequencies to high.
    tones_hz: tuple[_Level, ...]


class NodeHealth(msgspec.Struct, frozen=True):
    node: Id
    temperature_c: _Celsius | None
    channels: tuple[ChannelHealth, ...]
    # How closely the envelope of its traffic follows that of another node, from -1 to 1.
    envelope_correlation: _Number | None = msgspec.field(default=None, name="kinship")
    fault: Fault | None = None
    # Its last axis's spectrum, a byte for each SPECTRUM_STEP_HZ: decibels above 1 ng²/Hz, and 0 past half its rate.
    spectrum: Annotated[bytes, msgspec.Meta(max_length=SPECTRUM_BINS)] = b""
    # The same axis more finely, as `dsp/profiles.py` encodes it.
    profile: Annotated[bytes, msgspec.Meta(max_length=profiles.POINTS)] = b""
    masked: _Count = 0  # The isolated wild values that were replaced before the analysis.


class IdentifiedMode(msgspec.Struct, frozen=True):
    frequency_hz: Annotated[float, msgspec.Meta(ge=1e-3, le=1e5)]
    damping_ratio: _Level
    shape: Annotated[dict[str, _Number], msgspec.Meta(min_length=1)]  # By the name of the channel. The largest is 1.


class IntervalResult(msgspec.Struct, frozen=True, tag="survey"):
    """An analysis interval of a whole structure: each node's health, and the modes that the healthy ones show."""

    start_ns: _Time
    end_ns: _Time
    nodes: tuple[NodeHealth, ...]
    modes: tuple[IdentifiedMode, ...]

    def healthy_nodes(self) -> set[str]:
        return {health.node for health in self.nodes if health.fault is None}

    def slow_channels(self) -> dict[Channel, float]:
        """The mean of each slow channel. Version 1 of this message has room for each node's temperature."""
        readings = ((health.node, temperature_reading(health.temperature_c)) for health in self.nodes)
        return {Channel.slow(node, quantity): value for node, slow in readings for quantity, value in slow.items()}


class Gap(msgspec.Struct, frozen=True, tag="gap"):
    """Samples of one node that the cloud will not get."""

    node: Id
    start_ns: _Time
    end_ns: _Time
    frames: _Count | None  # None means that the node alone knew how many.
    cause: Literal["not received", "node restarted", "outbox full"]


Event = WindowResult | ShockEvent | IntervalResult | Gap


class Report(msgspec.Struct, frozen=True):
    """What a structure's pipeline has found since its last report."""

    gateway: Id
    model: Id | None
    # The end of each node's latest frame. Any number passes, so that one wrong date does not cost the report.
    heard_ns: Annotated[dict[Id, int], msgspec.Meta(max_length=MAX_NODES)]
    # Each is encoded on its own, so that one that cannot be read does not cost the rest.
    events: Annotated[list[bytes], msgspec.Meta(max_length=20_000)]
    keeps_samples: bool = False  # The gateway sends the samples of this time only if it is asked.


class Parcel(msgspec.Struct, frozen=True, array_like=True):
    """A report or a pack of frames on its way up. The gateway sends it until the cloud acknowledges its number."""

    version: Literal[1]
    outbox_id: _Count
    number: _Count  # It rises from parcel to parcel.
    # The report to be weighed before this one. None: the gateway holds no earlier one, so none is worth waiting for.
    after: _Count | None
    body: bytes


class Ack(msgspec.Struct, frozen=True, array_like=True):
    """The parcels that the cloud has committed. With no numbers, it says that the cloud is back."""

    version: Literal[1]
    outbox_id: _Count
    numbers: Annotated[list[_Count], msgspec.Meta(max_length=10_000)]


class Wanted(msgspec.Struct, frozen=True):
    """Periods whose raw data is to go up even in `events` mode."""

    periods_ns: Annotated[list[tuple[_Time, _Time]], msgspec.Meta(max_length=MAX_PERIODS)]
    version: Literal[1] = 1


class SignedModel(msgspec.Struct, frozen=True):
    issued_ns: _Time
    model: bytes
    signature: bytes
    version: Literal[1] = 1


class Served(msgspec.Struct, frozen=True):
    model: Id | None  # None means that the structure is learning.
    holds_from_ns: _Time | None = None  # The start of the oldest raw data that can be asked for.


class GatewayStatus(msgspec.Struct, frozen=True):
    """The broker retains it, and it is the gateway's last will. Counts run from the gateway's start."""

    online: bool
    structures: Annotated[dict[Id, Served], msgspec.Meta(max_length=MAX_STRUCTURES)] = {}
    frames: _Count = 0
    refused: _Count = 0
    backlog_bytes: _Count = 0
    problem: _Words | None = None  # Why it takes no data.
    version: Literal[1] = 1
    warning: _Words | None = None  # What else is wrong.
    clock_ns: _Time | None = None
    every_s: _Level = 60.0  # The next status comes within this time.
    process: _Count | None = None  # A random number, which tells two gateways of the same id apart.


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
decode_parcel: Callable[[bytes], Parcel] = _decoder(Parcel, "parcel")
decode_ack: Callable[[bytes], Ack] = _decoder(Ack, "acknowledgement")
decode_wanted: Callable[[bytes], Wanted] = _decoder(Wanted, "list of periods")
decode_signed_model: Callable[[bytes], SignedModel] = _decoder(SignedModel, "signed model")
decode_status: Callable[[bytes], GatewayStatus] = _decoder(GatewayStatus, "gateway status")
_decode_report = _decoder(Report, "report")


def encode_report(report: Report) -> bytes:
    return compress(encode(report))


def decode_report(body: bytes) -> Report:
    return _decode_report(decompress(body))
