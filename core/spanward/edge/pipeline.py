"""One structure's frames in, events out. It does no I/O and reads no clock: the gateway and replay both run it."""

from collections.abc import Callable, Collection
from dataclasses import dataclass, field

from msgspec.structs import replace

from spanward.arrays import Array
from spanward.edge.analysis import analyse
from spanward.edge.collector import IntervalCollector
from spanward.edge.decimation import Decimator, decimated
from spanward.edge.heartbeats import Heartbeats
from spanward.edge.intervals import Interval
from spanward.edge.sensors.wild import WildHistory
from spanward.edge.sequences import Place, Sequences
from spanward.edge.shocks import ShockDetector
from spanward.edge.state import NodeState, PipelineState, StoredTrace
from spanward.edge.windows import Windower
from spanward.edge.witnesses import Witnesses
from spanward.errors import InputError
from spanward.indicators.environment import ThermalState
from spanward.model.model import Model
from spanward.model.window import Trigger, Window
from spanward.recordings import Trace
from spanward.wire.frames import Frame
from spanward.wire.messages import MAX_NODES, Event, ShockEvent, WindowResult

OnWindow = Callable[[Window, WindowResult, Array | None], None]  # It is given each window, with its coefficients.


@dataclass(slots=True)
class NodeStream:
    """The pipeline's state for one node."""

    windower: Windower
    shocks: ShockDetector = field(default_factory=ShockDetector)
    sequences: Sequences = field(default_factory=Sequences)
    thermal: ThermalState | None = None
    decimator: Decimator = field(default_factory=Decimator)
    late_shocks: ShockDetector | None = None  # A backlog may come between live frames, so it has its own detector.

    def state(self) -> NodeState:
        return NodeState(
            self.windower.state(),
            self.shocks.state(),
            self.late_shocks.state() if self.late_shocks else None,
            None if self.decimator.rest is None else StoredTrace.of(self.decimator.rest),
            self.sequences.state(),
            self.thermal,
        )

    @classmethod
    def restored(cls, state: NodeState) -> NodeStream:
        return cls(
            Windower.restored(state.windows),
            ShockDetector.restored(state.shocks),
            Sequences.restored(state.sequences),
            ThermalState(*state.thermal) if state.thermal else None,
            Decimator(state.undecimated.trace() if state.undecimated else None),
            ShockDetector.restored(state.late_shocks) if state.late_shocks else None,
        )


class Pipeline:
    def __init__(
        self,
        model: Model | None = None,
        threshold_g: float | None = None,
        *,
        analyses_intervals: bool = True,
        on_window: OnWindow | None = None,
        listed: Collection[str] = (),
    ) -> None:
        """Without a model, windows are found but get no verdict. `threshold_g` fixes the trigger's threshold.

        The nodes that are `listed`, like those of the model, are awaited in the first interval and always have room.
        """
        self._listed = listed
        self.nodes: dict[str, NodeStream] = {}
        self._collector = IntervalCollector()
        self._heartbeats = Heartbeats()
        self._witnesses = Witnesses()
        self._wild = WildHistory()
        self._threshold_g = threshold_g
        self._analyses_intervals = analyses_intervals
        self._on_window = on_window
        self.use(model)

    @property
    def model_id(self) -> str | None:
        return self.model.id if self.model else None

    def state(self) -> PipelineState:
        """What another pipeline needs to carry on from here. It is smallest just after an interval."""
        nodes = {name: node.state() for name, node in self.nodes.items()}
        return PipelineState(
            nodes, self._collector.state(), self._heartbeats.state(), self._witnesses.state(), dict(self._wild.by_node)
        )

    def restore(self, state: PipelineState) -> None:
        self.nodes = {name: NodeStream.restored(node) for name, node in state.nodes.items()}
        self._collector = IntervalCollector.restored(state.collector)
        self._heartbeats = Heartbeats.restored(state.heartbeats)
        self._witnesses = Witnesses.restored(state.witnesses)
        self._wild = WildHistory(dict(state.wild))
        self.use(self.model)

    def use(self, model: Model | None) -> None:
        """Windows under way carry on, unless the new model cuts them differently."""
        self.model = model
        self._baselines = model.baseline.nodes if model else {}
        self._collector.expected = {*self._listed, *self._baselines}
        self._trigger = model.description.trigger if model else Trigger()
        if self._threshold_g is not None:
            self._trigger = replace(self._trigger, threshold_g=self._threshold_g)
        for name, node in self.nodes.items():
            node.shocks.set_baseline(self._traffic_levels_g(name))
            if node.windower.trigger != self._trigger:
                node.windower = Windower(self._trigger)

    def place(self, frame: Frame) -> Place:
        return self._sequences(frame).place(frame)

    def last_sequence(self, frame: Frame) -> int:
        """The last sequence number that was taken from the boot of `frame`, which is a repeat."""
        return self._sequences(frame).last(frame) or frame.sequence

    def push(self, frame: Frame) -> list[Event]:
        """Take in a frame whose `place` is `NEXT`, and return the events that it completes."""
        trace = frame.trace
        node = self.nodes.get(trace.node) or self._new_node(trace.node)
        unbroken, gap = node.sequences.take(frame)
        trace = trace if unbroken else replace(trace, after_gap=True)
        events: list[Event] = [gap] if gap else []
        if not len(trace.counts):
            start_ns = frame.result.start_ns if frame.result else trace.start_ns
            events += [frame.result] if frame.result else []
            return [*events, *self._heartbeats.hear(trace.node, start_ns, trace.start_ns, trace.temperature_c)]
        self._heartbeats.beside_samples = True
        if (slowed := node.decimator.push(trace)) is None:
            return events
        events += self._feel(node.shocks, slowed)
        for window in node.windower.push(slowed):
            events.append(self._judge(window, node))
        if self._analyses_intervals and (intervals := self._collector.push(slowed)):
            events += self._analyse(intervals)
        return events

    def push_late(self, frame: Frame) -> list[Event]:
        """Take in a frame whose `place` is `LATE`. Its interval has gone by, so it is searched only for shocks."""
        node = self.nodes[frame.trace.node]
        node.sequences.take_late(frame)
        if not len(frame.trace.counts):
            return [frame.result] if frame.result else []
        node.late_shocks = node.late_shocks or node.shocks.for_late_frames()
        return [event for trace in decimated([frame.trace]) for event in self._feel(node.late_shocks, trace)]

    @property
    def waiting_for(self) -> int | None:
        """While an interval is under way, a number that changes whenever it gains data."""
        return self._collector.additions if self._collector.is_waiting else None

    def stop_waiting(self) -> list[Event]:
        """Analyse the interval under way without its stragglers."""
        return self._analyse(self._collector.stop_waiting())

    def finish(self) -> list[Event]:
        """Analyse what is left at the end of a recording."""
        return self._analyse(self._collector.finish())

    def _sequences(self, frame: Frame) -> Sequences:
        node = self.nodes.get(frame.trace.node)
        return node.sequences if node else Sequences()

    def _new_node(self, name: str) -> NodeStream:
        to_come = {*self._collector.expected} - {*self.nodes} if len(self.nodes) >= MAX_NODES // 2 else ()
        if len(self.nodes) + (0 if name in to_come else len(to_come)) >= MAX_NODES:
            raise InputError(f"a structure can have at most {MAX_NODES} nodes")
        node = self.nodes[name] = NodeStream(Windower(self._trigger))
        node.shocks.set_baseline(self._traffic_levels_g(name))
        return node

    def _traffic_levels_g(self, node: str) -> dict[str, float]:
        return (
            {channel.axis: channel.level_g for channel in self._baselines[node].channels}
            if node in self._baselines
            else {}
        )

    def _feel(self, detector: ShockDetector, trace: Trace) -> list[ShockEvent]:
        shocks, peaks = detector.push(trace)
        return [*shocks, *self._witnesses.hear(shocks, peaks)] if shocks or peaks else []

    def _judge(self, window: Window, node: NodeStream) -> WindowResult:
        verdict = coefficients = None
        if self.model:
            node.thermal = self.model.baseline.environment.follow(node.thermal, window.end_ns, window.temperature_c)
            verdict, coefficients = self.model.judge(window, node.thermal)
        rms_g = float(window.signal_g.std())
        result = WindowResult(
            window.node, window.start_ns, window.end_ns, rms_g, window.threshold_g, window.temperature_c, verdict
        )
        if self._on_window:
            self._on_window(window, result, coefficients)
        return result

    def _analyse(self, intervals: list[Interval]) -> list[Event]:
        """Analyse the intervals. This empties the list, so that each can be let go before memory peaks."""
        results = (analyse(intervals.pop(0), self._baselines)[0] for _ in range(len(intervals)))
        return [self._heartbeats.joined(self._wild.judged(result)) for result in results]
