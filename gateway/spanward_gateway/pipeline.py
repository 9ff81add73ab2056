"""One structure's frames in, events out. No I/O and no clock: the daemon and replay both run this."""

from collections.abc import Callable
from dataclasses import dataclass

from msgspec.structs import replace

from spanward.arrays import Array
from spanward.detect.intervals import Collector, Interval
from spanward.detect.jolts import JoltWatch
from spanward.detect.model import Model
from spanward.detect.survey import survey
from spanward.detect.thermal import Deck, follow
from spanward.detect.windows import Trigger, Window, Windower
from spanward.errors import InputError
from spanward.wire.frames import Frame
from spanward.wire.messages import Event, Result

MAX_NODES = 1000

Onlooker = Callable[[Window, Result, Array | None], None]  # sees each window, with the network's input


@dataclass(slots=True)
class _Node:
    windower: Windower
    jolts: JoltWatch
    boot: int
    sequence: int  # the highest so far
    deck: Deck | None = None


class Pipeline:
    def __init__(
        self,
        model: Model | None = None,
        threshold_g: float | None = None,
        *,
        surveys: bool = True,
        onlooker: Onlooker | None = None,
    ) -> None:
        """Without a model, windows are found but get no verdict. `threshold_g` fixes the threshold."""
        self.repeated = 0  # frames that came twice or late
        self.missed = 0
        self._threshold_g = threshold_g
        self._collector = Collector() if surveys else None
        self._onlooker = onlooker
        self._nodes: dict[str, _Node] = {}
        self.use(model)

    def use(self, model: Model | None) -> None:
        """Windows under way carry on, unless the new model cuts them differently."""
        self.model = model
        self._usual = model.description.nodes if model else {}
        self._trigger = model.description.trigger if model else Trigger()
        if self._threshold_g is not None:
            self._trigger = replace(self._trigger, threshold_g=self._threshold_g)
        for name, node in self._nodes.items():
            node.jolts.teach(self._usual_levels_g(name))
            if node.windower.trigger != self._trigger:
                node.windower = Windower(self._trigger)

    def push(self, frame: Frame) -> list[Event]:
        trace = frame.trace
        node = self._nodes.get(trace.node) or self._new_node(frame)
        if frame.boot != node.boot:
            trace = replace(trace, after_gap=True)
        elif frame.sequence <= node.sequence:
            self.repeated += 1
            return []
        elif frame.sequence > node.sequence + 1:
            self.missed += frame.sequence - node.sequence - 1
            trace = replace(trace, after_gap=True)
        node.boot, node.sequence = frame.boot, frame.sequence
        events: list[Event] = [*node.jolts.push(trace)]
        for window in node.windower.push(trace):
            events.append(self._result(window, node))
        if self._collector:
            events += self._surveys(self._collector.push(trace))
        return events

    def finish(self) -> list[Event]:
        """Survey what is left at the end of a recording."""
        return self._surveys(self._collector.finish()) if self._collector else []

    def _new_node(self, frame: Frame) -> _Node:
        name = frame.trace.node
        if len(self._nodes) == MAX_NODES:
            raise InputError(f"a structure can have at most {MAX_NODES} nodes")
        jolts = JoltWatch(self._usual_levels_g(name))
        self._nodes[name] = _Node(Windower(self._trigger), jolts, frame.boot, frame.sequence - 1)
        return self._nodes[name]

    def _usual_levels_g(self, node: str) -> dict[str, float]:
        return {c.axis: c.level_g for c in self._usual[node].channels} if node in self._usual else {}

    def _result(self, window: Window, node: _Node) -> Result:
        verdict = inputs = None
        if self.model:
            lag = self.model.description.baseline.lag
            air_c = window.temperature_c
            node.deck = follow(node.deck, lag, window.end_ns, air_c) if lag and air_c is not None else None
            verdict, inputs = self.model.judge(window, node.deck)
        rms_g = float(window.signal_g.std())
        result = Result(
            window.node, window.start_ns, window.end_ns, rms_g, window.threshold_g, window.temperature_c, verdict
        )
        if self._onlooker:
            self._onlooker(window, result, inputs)
        return result

    def _surveys(self, intervals: list[Interval]) -> list[Event]:
        return [survey(interval, self._usual)[0] for interval in intervals]
