"""What a `Pipeline` needs to carry on after a restart. A gateway stores it as its checkpoint."""

import numpy as np

from spanward.model.window import Trigger
from spanward.recordings import Trace
from spanward.stored import Stored
from spanward.wire.messages import ShockEvent


class StoredTrace(Stored, frozen=True):
    node: str
    start_ns: int
    rate_hz: float
    axes: str
    counts: bytes  # Little-endian 32-bit integers, row by row.
    scale_g: float
    range_g: float | None
    slow: dict[str, float]
    after_gap: bool

    @classmethod
    def of(cls, trace: Trace) -> StoredTrace:
        timing, counts = (trace.start_ns, trace.rate_hz), trace.counts.astype("<i4").tobytes()
        return cls(trace.node, *timing, trace.axes, counts, trace.scale_g, trace.range_g, trace.slow, trace.after_gap)

    def trace(self) -> Trace:
        counts = np.frombuffer(self.counts, "<i4").reshape(-1, len(self.axes)).astype(np.int32)
        sensor = self.scale_g, self.range_g, self.slow
        return Trace(self.node, self.start_ns, self.rate_hz, self.axes, counts, *sensor, self.after_gap)


class RunState(Stored, frozen=True):
    """The unbroken run that a node's windows are being cut from. Positions count samples from its start."""

    axis: str
    rate_hz: float
    latest: StoredTrace
    held: bytes  # That axis's counts from `held_from` on.
    held_from: int
    measured_until: int
    next_window: int
    loud_blocks: list[tuple[int, float]]  # Position and threshold.
    times_ns: list[tuple[int, int]]  # Position and time, wherever the clock was set.
    temperatures_c: list[tuple[int, float | None]]  # Position and temperature, wherever that changed.


class WindowerState(Stored, frozen=True):
    trigger: Trigger
    noise_powers: list[float]  # The noise of the latest blocks, oldest first.
    run: RunState | None


class ShakingState(Stored, frozen=True):
    """The minute after a shock. The lists go by x, y and z."""

    began_ns: int
    rest_g: list[float]
    traffic_g: list[float]
    blocks: int
    midway_g: list[float]
    closing_g: list[float]
    peak_g: float
    axis: int
    clipped: bool


class ShockState(Stored, frozen=True):
    levels_g: list[list[float]]  # The rows are those of `shocks.py`, and the columns x, y and z.
    blocks_seen: int
    shaking: ShakingState | None
    block_samples: int
    latest: StoredTrace | None
    recent: bytes  # The counts of the last few blocks, and those that did not fill one.
    first_ns: int | None
    has_baseline: bool


class WitnessesState(Stored, frozen=True):
    shocks_ns: dict[str, list[int]]  # By node, as are the peaks that are held.
    held: dict[str, list[ShockEvent]]


class BootState(Stored, frozen=True):
    """The frames that were taken from one boot of a node."""

    first: int  # This sequence number came first, with that start.
    first_ns: int
    last: int
    latest_ns: int  # The latest start.
    holes: list[tuple[int, int]]  # The first and last number of each range that was skipped.


class SequencesState(Stored, frozen=True):
    end_ns: int
    boots: list[tuple[int, BootState]]  # By boot id. The newest boot comes last.


class NodeState(Stored, frozen=True):
    windows: WindowerState
    shocks: ShockState
    late_shocks: ShockState | None
    undecimated: StoredTrace | None
    sequences: SequencesState
    thermal: tuple[int, float, float, float, float] | None  # Time, air, lagged and deck temperature, and uncertainty.


class BufferState(Stored, frozen=True):
    """One node's samples in the interval under way."""

    compressed: list[tuple[StoredTrace, int, bytes]]  # Header, number of samples and body.
    recent: list[StoredTrace]
    seconds: float
    first_arrival: int
    last_arrival: int
    turn_until_ns: int


class CollectorState(Stored, frozen=True):
    start_ns: int | None
    nodes: dict[str, BufferState]
    collected_ns: dict[str, int]
    arrivals: int
    turn: tuple[str, int, int]


class HeartbeatState(Stored, frozen=True):
    beside_samples: bool
    heard: dict[str, tuple[int, float | None]]  # Time and temperature.
    expected_nodes: int
    messages: int
    start_ns: int | None


class PipelineState(Stored, frozen=True):
    nodes: dict[str, NodeState]
    collector: CollectorState
    heartbeats: HeartbeatState
    witnesses: WitnessesState
    wild: dict[str, list[bool]]  # By node, whether each of its last intervals had values masked.
