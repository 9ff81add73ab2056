"""Each structure's monitor: its small state, and the rows from which it rebuilds the rest."""

import logging
import sqlite3
from collections.abc import Callable, Collection, Iterable
from dataclasses import dataclass

import msgspec

from spanward.model import Model
from spanward.monitor import Monitor
from spanward.monitor.alarms import Alarm
from spanward.monitor.assessment import Indication
from spanward.monitor.state import MonitorState
from spanward.names import is_id
from spanward.wire.messages import IntervalResult
from spanward_cloud.database import indications
from spanward_cloud.database.cases import Cases
from spanward_cloud.database.damage import Damage
from spanward_cloud.database.intervals import Intervals

log = logging.getLogger(__name__)

decode_state = msgspec.json.Decoder(MonitorState).decode
FindModel = Callable[[str], Model | None]


class Monitors:
    """Writes join the caller's transaction."""

    def __init__(self, connection: sqlite3.Connection, intervals: Intervals) -> None:
        self._connection = connection
        self._intervals = intervals

    def save(self, monitor: Monitor) -> None:
        row = monitor.structure, msgspec.json.encode(monitor.state(), enc_hook=float)
        self._connection.execute("REPLACE INTO monitors VALUES (?, ?)", row)

    def load(self, find_model: FindModel, only: Collection[str] | None = None) -> dict[str, Monitor]:
        """Each stored monitor. One that is damaged is set aside, and starts `afresh` with its open alarms."""
        monitors, query = {}, "SELECT CAST(structure AS TEXT), CAST(body AS BLOB) FROM monitors"
        for structure, body in self._connection.execute(query).fetchall():
            if is_id(structure) and (only is None or structure in only):
                past = _StoredPast(self._connection, self._intervals, structure, find_model)
                try:
                    monitors[structure] = Monitor.restored(decode_state(body), past)
                except (ValueError, TypeError, LookupError) as error:
                    log.error("%s: its monitor is damaged (%s), so its evidence starts afresh", structure, error)
                    monitors[structure] = self._replace(structure, body, error)
        return monitors

    def afresh(self, structure: str, alarms: Iterable[Alarm] = ()) -> Monitor:
        """A monitor with no evidence, that carries on after the intervals that are stored."""
        query = "SELECT coalesce(max(number), 0) FROM indications WHERE structure = ? AND number IS NOT NULL"
        (intervals,) = self._connection.execute(query, (structure,)).fetchone()
        return Monitor.afresh(structure, intervals, self._intervals.present_ns(structure), alarms)

    def open_alarms(self, structure: str) -> list[Alarm]:
        """The alarms that the structure's monitor has open, by their cases."""
        alarms = (case.alarm for case in Cases(self._connection).live() if case.alarm.structure == structure)
        return [alarm for alarm in alarms if not (alarm.cleared_ns or alarm.finding.kind in ("link", "status"))]

    def _replace(self, structure: str, body: bytes, error: Exception) -> Monitor:
        monitor = self.afresh(structure, self.open_alarms(structure))
        with self._connection:
            self.save(monitor)
            Damage(self._connection).keep(f"the monitor of {structure}", error, body)
        return monitor


@dataclass
class _StoredPast:
    connection: sqlite3.Connection
    intervals: Intervals
    structure: str
    find_model: FindModel

    def indications(self, late: bool, from_number: int) -> Iterable[tuple[int, str, Indication]]:
        return indications.since(self.connection, self.structure, late, from_number)

    def interval(self, late: bool, end_ns: int) -> IntervalResult | None:
        return self.intervals.ending_at(self.structure, late, end_ns)

    def model(self, model_id: str) -> Model | None:
        return self.find_model(model_id)
