"""Where each frame stands in its node's stream: next, late, a repeat, or too early. It also finds what is missing."""

from dataclasses import dataclass, field
from enum import Enum, auto

from msgspec.structs import replace

from spanward.edge.state import BootState, SequencesState
from spanward.times import DATED_FROM_NS, SECOND_NS
from spanward.wire.frames import Frame
from spanward.wire.messages import Gap

_BOOTS_REMEMBERED = 4  # A node may resend an earlier boot's frames from its flash.
_HOLES_REMEMBERED = 32


class Place(Enum):
    NEXT = auto()
    LATE = auto()  # It is new, but later frames have been taken.
    REPEAT = auto()
    EARLY = auto()  # A frame before it was lost, and its node will send both again.


@dataclass(slots=True)
class Sequences:
    """It follows one node, and remembers what it has taken from its recent boots.

    A number that skips some is early if the node says that it still holds the one before, and otherwise leaves a gap.
    A frame that fills such a gap is late, and so is the backlog of an earlier boot. Any other number that is not above
    the last is a repeat, unless its time shows that the node has restarted with the same boot id.
    """

    end_ns: int = 0  # The end of the last frame that was next.
    _boots: dict[int, BootState] = field(default_factory=dict)  # The newest boot comes last.

    def state(self) -> SequencesState:
        return SequencesState(self.end_ns, [*self._boots.items()])

    @classmethod
    def restored(cls, state: SequencesState) -> Sequences:
        return cls(state.end_ns, dict(state.boots))

    def place(self, frame: Frame) -> Place:
        boot, number = self._boot_of(frame), frame.sequence
        if boot and number <= boot.last:
            return Place.LATE if any(first <= number <= last for first, last in boot.holes) else Place.REPEAT
        if frame.follows and not (boot and boot.last == number - 1):
            return Place.EARLY
        is_backlog = boot and next(reversed(self._boots)) != frame.boot and frame.trace.start_ns < self.end_ns
        return Place.LATE if is_backlog else Place.NEXT

    def last(self, frame: Frame) -> int | None:
        """The last sequence taken from the boot that made `frame`."""
        return boot.last if (boot := self._boot_of(frame)) else None

    def take(self, frame: Frame) -> tuple[bool, Gap | None]:
        """Take a frame that is next. Return whether it follows the last one unbroken, and what is missing if not."""
        trace, boot = frame.trace, self._boot_of(frame)
        same_boot = boot is not None and next(reversed(self._boots)) == frame.boot
        gap = None
        if boot and frame.sequence > boot.last + 1:
            from_ns = min(self.end_ns, trace.start_ns)
            gap = Gap(trace.node, from_ns, trace.start_ns, frame.sequence - boot.last - 1, "not received")
        elif not same_boot and DATED_FROM_NS < self.end_ns < trace.start_ns - SECOND_NS // 10:
            gap = Gap(trace.node, self.end_ns, trace.start_ns, None, "node restarted")
        self._boots.pop(frame.boot, None)
        self._boots[frame.boot] = _with(boot or BootState(frame.sequence, trace.start_ns, -1, 0, []), frame)
        if len(self._boots) > _BOOTS_REMEMBERED:
            del self._boots[next(iter(self._boots))]
        self.end_ns = trace.end_ns
        return same_boot and gap is None, gap

    def take_late(self, frame: Frame) -> None:
        self._boots[frame.boot] = _with(self._boots[frame.boot], frame)

    def _boot_of(self, frame: Frame) -> BootState | None:
        boot, start_ns = self._boots.get(frame.boot), frame.trace.start_ns
        if boot is None or frame.sequence > boot.last:
            return boot
        has_restarted = start_ns > boot.latest_ns or (frame.sequence == boot.first and start_ns != boot.first_ns)
        return None if has_restarted else boot


def _with(boot: BootState, frame: Frame) -> BootState:
    """The boot once this frame of it has been taken."""
    number, holes = frame.sequence, boot.holes
    if number <= boot.last:
        parts = (part for low, high in holes for part in ((low, min(high, number - 1)), (max(low, number + 1), high)))
        return replace(boot, holes=[(low, high) for low, high in parts if low <= high][-_HOLES_REMEMBERED:])
    if number > boot.last + 1:
        holes = [*holes, (boot.last + 1, number - 1)][-_HOLES_REMEMBERED:]
    return BootState(boot.first, boot.first_ns, number, max(boot.latest_ns, frame.trace.start_ns), holes)
