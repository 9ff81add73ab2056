"""Feeding InfluxDB from the database and the archive. InfluxDB holds only a copy, which can be rebuilt.

- Each kind of row has a cursor, which moves only after its write. Writing a point twice changes nothing, so an outage
  or a crash loses nothing.
- Alarms, the present state and results go first, and again after each write of samples, so a backlog of samples cannot
  delay them.
- The present state has no cursor. It is written from the status snapshot at a steady pace, and at once if it changes.
- Merged archive files and day files lie outside the cursors. Each one that is marked unfed is written whole.
- If InfluxDB's database had to be created, or `start_over` was called, all cursors go back to the start.
"""

import time
from itertools import batched

from spanward_cloud.archive.parquet_files import FED_UP_TO, chunks, frames_after, mark_fed, next_unfed
from spanward_cloud.database.database import Database
from spanward_cloud.feeds.influx import lines
from spanward_cloud.feeds.influx.client import InfluxClient
from spanward_cloud.feeds.influx.sample_lines import frame_lines
from spanward_cloud.settings import Influx
from spanward_cloud.status.snapshot import StatusSnapshot

_HEARTBEAT_S = 5.0
_PIPELINE_S = 60.0
_SAMPLES_PER_WRITE = 30_000
_ROWS_PER_WRITE = 2000
_INTERVALS_PER_WRITE = 100
_TABLES = {"results": lines.result_line, "gaps": lines.gap_line}
_START_OVER = "influxdb starts over"


def start_over(database: Database) -> None:
    """Have the feed write everything again. It rewinds its own cursors, so this is safe while it runs."""
    database.move_cursor(_START_OVER, 1)


class InfluxFeed:
    def __init__(self, settings: Influx, snapshot: StatusSnapshot) -> None:
        self._influx = InfluxClient(settings)
        self._snapshot = snapshot
        self._heartbeat_due_s = self._pipeline_due_s = 0.0
        # When one of these deduplication keys changes, its lines are written at once.
        self._heartbeat_key: object = None
        self._pipeline_key: object = None

    def step(self, database: Database) -> bool:
        """Write some of what is new, the most urgent first. Returns whether there was any."""
        if self._influx.created or database.cursor(_START_OVER):
            database.rewind("influxdb")
            self._influx.created = False
        busy = self._write_urgent(database)
        for frames in frames_after(database, database.cursor(FED_UP_TO), _SAMPLES_PER_WRITE):
            self._influx.write(frame_lines(frames))
            database.move_cursor(FED_UP_TO, frames[-1].id)
            self._write_urgent(database)
            busy = True
        if unfed := next_unfed(database):
            for frames in chunks(unfed[1], _SAMPLES_PER_WRITE):
                self._influx.write(frame_lines(frames))
                self._write_urgent(database)
            mark_fed(database, unfed[0])
            busy = True
        for path in database.day_files.unfed():
            self._write_day_file(database, path)
            busy = True
        return busy or self._influx.created

    def _write_day_file(self, database: Database, path: str) -> None:
        for windows, intervals in database.filed_results([path]):
            for rows in batched(windows, _ROWS_PER_WRITE, strict=False):
                self._influx.write("".join(map(lines.result_line, rows)).encode())
            for batch in batched(intervals, _INTERVALS_PER_WRITE, strict=False):
                self._influx.write("".join(map(lines.interval_lines, batch)).encode())
        database.day_files.mark_fed(path)

    def _write_urgent(self, database: Database) -> bool:
        changes = database.cases.changes_after(database.cursor("influxdb alarms"), _ROWS_PER_WRITE)
        if changes:
            self._influx.write("".join(lines.alarm_line(change.case) for change in changes).encode())
            database.move_cursor("influxdb alarms", changes[-1].id)
        # The state bears the cloud's time, so that an alert rule sees a late alarm, and sees the cloud fall silent.
        now_s, now_ns = time.monotonic(), time.time_ns() // 1_000_000 * 1_000_000
        structures = self._snapshot.structures()
        heartbeat_key = [(current.status.state, current.cases) for current in structures]
        if now_s >= self._heartbeat_due_s or heartbeat_key != self._heartbeat_key:
            self._influx.write(lines.heartbeat_lines(self._snapshot, now_ns).encode())
            self._heartbeat_due_s = now_s + _HEARTBEAT_S
        pipeline_key = (
            [(current.status.model, current.heard_ns is None) for current in structures],
            [gateway.online for gateway in self._snapshot.gateways.values()],
        )
        if now_s >= self._pipeline_due_s or pipeline_key != self._pipeline_key:
            self._influx.write(lines.pipeline_lines(self._snapshot, now_ns).encode())
            self._pipeline_due_s = now_s + _PIPELINE_S
        self._heartbeat_key, self._pipeline_key = heartbeat_key, pipeline_key
        busy = bool(changes)
        for table, to_lines in _TABLES.items():
            if rows := database.rows_after(table, database.cursor(f"influxdb {table}"), _ROWS_PER_WRITE):
                self._influx.write("".join(map(to_lines, rows)).encode())
                database.move_cursor(f"influxdb {table}", rows[-1]["id"])
                busy = True
        if intervals := database.intervals.after(database.cursor("influxdb intervals"), _INTERVALS_PER_WRITE):
            self._influx.write("".join(map(lines.interval_lines, intervals)).encode())
            database.move_cursor("influxdb intervals", intervals[-1].id)
            busy = True
        return busy
