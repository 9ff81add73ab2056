"""Publishing traces as the frames of live nodes."""

import heapq
import secrets
import threading
import time
from collections import deque
from collections.abc import Iterable, Iterator, Mapping

from msgspec.structs import replace
from paho.mqtt.client import MQTTMessageInfo

from spanward.settings import Broker
from spanward.times import DATED_FROM_NS, HOUR_NS, SECOND_NS, from_datetime
from spanward.traces import Trace
from spanward.wire import topics
from spanward.wire.client import Link
from spanward.wire.frames import Frame, Framer, encode_frame
from spanward_sim.scenario import Scenario
from spanward_sim.simulation import Simulation

_UNCONFIRMED_FRAMES = 200


def simulated(scenario: Scenario, speed: float) -> dict[str, Simulation]:
    """Accelerated time starts in the past: a day ago, or as long ago as the scenario lasts."""
    head_start_ns = round((scenario.duration_h or 24) * HOUR_NS) if speed > 1 else 0
    start_ns = (
        from_datetime(scenario.start) if scenario.start else (time.time_ns() - head_start_ns) // SECOND_NS * SECOND_NS
    )
    return {bridge.id: Simulation(scenario, bridge, start_ns) for bridge in scenario.bridges}


def playable(recording: Iterable[Trace], speed: float, retime: bool) -> Iterator[Trace]:
    """A recording keeps its own times, unless it has no date or `retime` asks for it to end as its playing does."""
    shift_ns = 0
    start_ns = next(iter(recording)).start_ns
    if retime or start_ns < DATED_FROM_NS:
        length_ns = max(trace.end_ns for trace in recording) - start_ns
        shift_ns = (time.time_ns() - round(length_ns * max(0, 1 - 1 / speed)) - start_ns) // SECOND_NS * SECOND_NS
    return (replace(trace, start_ns=trace.start_ns + shift_ns) for trace in recording)


def frames_by_time(traces: Iterable[Trace], boot: int) -> Iterator[Frame]:
    """Frames of a second, with the nodes interleaved as they would arrive. Each node's order is kept."""
    framer = Framer(boot)
    waiting: list[tuple[int, int, Frame]] = []
    due_ns: dict[str, int] = {}
    order = 0
    for trace in traces:
        while waiting and waiting[0][0] <= trace.start_ns:
            yield heapq.heappop(waiting)[2]
        for frame in framer.frames(trace.cut(round(trace.rate_hz))):
            due_ns[trace.node] = max(due_ns.get(trace.node, 0), frame.trace.end_ns)
            heapq.heappush(waiting, (due_ns[trace.node], order := order + 1, frame))
    yield from (frame for _, _, frame in sorted(waiting))


def play(structures: Mapping[str, Iterable[Trace]], broker: Broker, speed: float, stop: threading.Event) -> int:
    """Publish until the traces end or `stop` is set, and return the number of frames.

    Time runs at `speed` until it catches up with the present: no frame leaves before its last sample is due.
    """
    boot = secrets.randbits(32)

    def addressed(structure: str) -> Iterator[tuple[int, str, Frame]]:
        for frame in frames_by_time(structures[structure], boot):
            yield frame.trace.end_ns, topics.frame(structure, frame.trace.node), frame

    unconfirmed: deque[MQTTMessageInfo] = deque()
    origin: tuple[int, float] | None = None
    published = 0
    with Link(broker, f"spanward-sim-{boot:08x}") as link:
        for due_ns, topic, frame in heapq.merge(*map(addressed, structures), key=lambda item: item[0]):
            while not (link.ready.is_set() or stop.wait(0.05)):
                origin = None  # no rush to make up for an outage
            origin = origin or (due_ns, time.monotonic())
            paced_s = origin[1] + (due_ns - origin[0]) / SECOND_NS / speed - time.monotonic()
            if paced_s < -1:
                origin = None  # nor for a stall
            if stop.wait(max(paced_s, (due_ns - time.time_ns()) / SECOND_NS, 0)):
                break
            unconfirmed.append(link.publish(topic, encode_frame(frame), qos=1))
            published += 1
            _wait_for_broker(unconfirmed, _UNCONFIRMED_FRAMES, stop)
        _wait_for_broker(unconfirmed, 0, stop)
    return published


def _wait_for_broker(unconfirmed: deque[MQTTMessageInfo], allowed: int, stop: threading.Event) -> None:
    while len(unconfirmed) > allowed and not stop.is_set():
        # paho keeps and resends a frame that met a lost connection, but can no longer report on it.
        if unconfirmed[0].rc or unconfirmed[0].is_published():
            unconfirmed.popleft()
        else:
            unconfirmed[0].wait_for_publish(0.2)
