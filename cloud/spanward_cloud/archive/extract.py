"""A structure's raw data of some period, in a form that another process or machine can read."""

from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass, field

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from spanward.recordings import Trace
from spanward.recordings.archive import from_table
from spanward.times import SECOND_NS, Period
from spanward_cloud.archive.parts import SOUND, Part
from spanward_cloud.database.coverage import Fit
from spanward_cloud.database.database import Database


@dataclass
class Extract:
    parts: list[Part]
    _tables: dict[str | int, pa.Table] = field(default_factory=dict)  # The files of the last read, kept for the next.

    @classmethod
    def of(cls, database: Database, structure: str, since_ns: int, until_ns: int, read_now: bool = True) -> Extract:
        where, period = "WHERE structure = ? AND end_ns > ? AND start_ns < ?", (structure, since_ns, until_ns)
        execute = database.connection.execute
        with database.read_transaction():  # A roll in between would show frames twice, or not at all.
            packs = execute(f"SELECT * FROM packs {where} AND fit != ?", (*period, Fit.MISDATED))
            parts = [*map(Part.of_pack, packs)]
            files = execute(f"SELECT * FROM archive {where} AND path LIKE 'archive/%' AND {SOUND}", period).fetchall()
        # With a bucket, a local file is about to move and a cluster could not reach it, so it is read now.
        moving = read_now and any(file["bucket"] for file in files) and sum(not file["bucket"] for file in files) <= 50
        for file in files:
            part = Part.of_file(database, file)
            parts.append(part._replace(content=part.checked()) if moving and not file["bucket"] else part)
        return cls(parts)

    def read(self, since_ns: int, until_ns: int, nodes: Collection[str] | None = None) -> list[Trace]:
        """The frames that touch the period, oldest first. Raises `Damaged` if a part cannot be read."""
        traces: list[Trace] = []
        kept_tables, self._tables = self._tables, {}
        for part in (part for part in self.parts if part.end_ns > since_ns and part.start_ns < until_ns):
            if not part.location:
                traces += (frame.trace for frame in part.frames())
                continue
            if (table := kept_tables.get(part.name)) is None:
                table = part.table()
            self._tables[part.name] = table
            starts_ns = table["start_ns"].to_numpy()
            lengths = np.max([pc.list_value_length(table[axis]).to_numpy() for axis in "xyz"], axis=0)
            near = (starts_ns < until_ns) & (
                (since_ns - starts_ns) / SECOND_NS <= lengths / table["rate_hz"].to_numpy()
            )
            if nodes is not None:
                near &= pc.is_in(table["node"], pa.array(list(nodes), pa.string())).to_numpy()
            traces += from_table(table.filter(near))
        of_nodes = (trace for trace in traces if nodes is None or trace.node in nodes)
        return sorted((t for t in of_nodes if t.end_ns > since_ns and t.start_ns < until_ns), key=lambda t: t.start_ns)

    def traces(self, periods: Iterable[Period]) -> Iterator[Trace]:
        """The samples within each period."""
        for period in periods:
            yield from (part for trace in self.read(*period) if (part := trace.between(*period)))
