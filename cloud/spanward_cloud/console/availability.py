"""How much of what a structure was meant to record, it has recorded."""

import statistics
from dataclasses import dataclass
from itertools import pairwise

from spanward.times import SECOND_NS, readable_duration
from spanward_cloud.database.database import Database
from spanward_cloud.database.inventory import Entry

_RECORDS = 100
_CONTINUOUS = 0.9


@dataclass
class Plan:
    """The duty cycle. Without `every_s`, the nodes record all the time."""

    record_s: float | None = None
    every_s: float | None = None
    is_given: bool = False  # Otherwise it is taken from the latest records.

    @classmethod
    def of(cls, database: Database, entry: Entry, until_ns: int) -> Plan:
        structure = entry.structure
        if structure.every_min:
            return cls(60 * min(structure.record_min, structure.every_min), 60 * structure.every_min, is_given=True)
        rows = database.intervals.latest(structure.id, until_ns, _RECORDS)
        if len(rows) < 3:
            return cls()
        record_s = statistics.median(row.end_ns - row.start_ns for row in rows) / SECOND_NS
        every_s = statistics.median_low(later.start_ns - row.start_ns for row, later in pairwise(rows)) / SECOND_NS
        return cls(record_s, every_s) if record_s < _CONTINUOUS * every_s else cls()

    def share(self, recorded_s: float, period_s: float, pause_s: float = 0.0) -> float:
        """What was recorded, as a share of what was planned. A node may have its own time between records."""
        every_s = self.every_s if self.is_given or not self.every_s else max(self.every_s, pause_s)
        planned_s = period_s * (self.record_s / every_s if self.record_s and every_s else 1)
        return min(recorded_s / planned_s, 1) if planned_s > 0 else 0.0

    def __str__(self) -> str:
        if not (self.record_s and self.every_s):
            return "recording all the time"
        source = "as planned" if self.is_given else "as it has lately done"
        return f"recording {readable_duration(self.record_s)} in every {readable_duration(self.every_s)}, {source}"
