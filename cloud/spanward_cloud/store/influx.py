"""Feeding InfluxDB from the record. The 1.x routes serve every version; the client's own writer does not."""

import logging
import time
from collections.abc import Callable, Sequence

import urllib3
from influxdb_client import InfluxDBClient
from influxdb_client.rest import ApiException

from spanward_cloud.monitor import Status
from spanward_cloud.settings import Influx
from spanward_cloud.store import lines
from spanward_cloud.store.archive import frames_after
from spanward_cloud.store.record import Record
from spanward_cloud.workers import Outage

log = logging.getLogger(__name__)

_HEARTBEAT_S = 5.0
_SAMPLES_PER_WRITE = 20_000
_ROWS_PER_WRITE = 2000
_TABLES = (
    ("results", _ROWS_PER_WRITE, lines.result_line),
    ("surveys", 100, lines.survey_lines),
    ("gaps", _ROWS_PER_WRITE, lines.gap_line),
)
_START_OVER = "influxdb starts over"


def start_over(record: Record) -> None:
    """Have the feed write everything again. It rewinds its own cursors, so this is safe while it runs."""
    record.move_cursor(_START_OVER, 1)


class InfluxFeed:
    def __init__(self, settings: Influx, statuses: Callable[[], Sequence[Status]]) -> None:
        token = settings.token()
        self._client = InfluxDBClient(settings.url.rstrip("/"), token=token, auth_basic=bool(token), timeout=10_000)
        self._settings = settings
        self._statuses = statuses
        self._heartbeat_due_s = 0.0
        self._created = False  # the database, which is therefore empty

    def step(self, record: Record) -> bool:
        """Write some of what is new, the most urgent first. Returns whether there was any."""
        if self._created or record.cursor(_START_OVER):
            record.rewind("influxdb")
            self._created = False
        busy = self._urgent(record)
        for frames in frames_after(record, record.cursor("influxdb frames"), _SAMPLES_PER_WRITE):
            self._write(lines.frame_lines(frames))
            record.move_cursor("influxdb frames", frames[-1].id)
            self._urgent(record)
            busy = True
        return busy or self._created

    def _urgent(self, record: Record) -> bool:
        if time.monotonic() >= self._heartbeat_due_s:
            # At the cloud's time, so that an alert rule sees a late alarm, and sees the cloud fall silent.
            now_ns = time.time_ns() // 1_000_000 * 1_000_000
            self._write("".join(lines.state_line(status, now_ns) for status in self._statuses()).encode())
            self._heartbeat_due_s = time.monotonic() + _HEARTBEAT_S
        if changes := record.alarm_changes(record.cursor("influxdb alarms"), _ROWS_PER_WRITE):
            self._write("".join(lines.alarm_line(alarm) for _, alarm in changes).encode())
            record.move_cursor("influxdb alarms", changes[-1][0])
        busy = bool(changes)
        for table, most, to_lines in _TABLES:
            if rows := record.rows_after(table, record.cursor(f"influxdb {table}"), most):
                self._write("".join(map(to_lines, rows)).encode())
                record.move_cursor(f"influxdb {table}", rows[-1]["id"])
                busy = True
        return busy

    def _write(self, body: bytes, may_create: bool = True) -> None:
        if not body:
            return
        try:
            self._post("/write", {"db": self._settings.database, "precision": "ns"}, body)
        except ApiException as error:
            middle = body.find(b"\n", len(body) // 2, -1) + 1 or body.rfind(b"\n", 0, -1) + 1
            if error.status == 413 and middle:
                self._write(body[:middle])
                self._write(body[middle:])
            elif error.status in (400, 413, 422):
                # The good lines are stored and the rest never will be. The record still holds them.
                log.error("InfluxDB refused some lines for good: %.300s", error.body)
            elif error.status == 404 and may_create:
                self._create_database()
                self._created = True
                self._write(body, may_create=False)
            else:
                raise Outage(f"HTTP {error.status} {error.reason}") from error

    def _create_database(self) -> None:
        """Only 1.x can do this; elsewhere the bucket must exist."""
        try:
            answer = self._post("/query", {"q": f'CREATE DATABASE "{self._settings.database}"'}, b"")
        except ApiException as error:
            answer = f'"error": HTTP {error.status}'.encode()
        if b'"error"' in answer:  # it arrives inside HTTP 200
            raise Outage(f"database {self._settings.database} is missing and cannot be created: {answer[:200]!r}")

    def _post(self, path: str, query: dict[str, str], body: bytes) -> bytes:
        try:
            response = self._client.api_client.call_api(
                path,
                "POST",
                query_params=list(query.items()),
                header_params={"Content-Type": "text/plain; charset=utf-8"},
                body=body,
                _preload_content=False,
                _return_http_data_only=True,
            )
            return response.data
        except (OSError, urllib3.exceptions.HTTPError) as error:
            raise Outage(f"no answer from {self._settings.url} ({type(error).__name__})") from error
