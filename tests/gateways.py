"""A structure's stream on its outbox, with a clock that the test winds."""

from msgspec.structs import replace

from spanward.wire.frames import encode_frame
from spanward.wire.messages import (
    decode_event,
    decode_report,
)
from spanward.wire.packs import unpack
from spanward_gateway.outbox import Outbox, Priority
from spanward_gateway.settings import GatewaySettings
from spanward_gateway.stream import StructureStream


class Bench:
    def __init__(self, folder, model=None, **settings):
        self.outbox = Outbox(folder / "outbox.sqlite")
        self.stream = StructureStream("a", GatewaySettings(**settings), self.outbox, model)

    def feed(self, frames, everything=False):
        for number, frame in enumerate(frames, start=1):
            self.stream.take(frame, encode_frame(frame))
            if number % 21 == 0 or number == len(frames):
                with self.outbox.transaction():
                    committed = self.stream.write(frame.trace.end_ns / 1e9, everything and number == len(frames))
                committed()
        return self

    def bodies(self, *priorities):
        numbers = sorted(number for priority in priorities for number in self.outbox.waiting("a", priority, 10**6))
        return [self.outbox.parcel("a", number).body for number in numbers]

    def reports(self):
        return [*map(decode_report, self.bodies(Priority.URGENT, Priority.REPORT))]

    def events(self):
        return [decode_event(event) for report in self.reports() for event in report.events]

    def packed(self, priority=Priority.SAMPLES):
        return sorted(encode_frame(replace(f, held=True)) for body in self.bodies(priority) for f in unpack(body))
