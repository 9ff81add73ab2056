"""Each alarm is one annotation, which gains its end when the alarm clears."""

import hashlib
import html

from grafana_client import GrafanaApi, TokenAuth
from grafana_client.client import GrafanaException

from spanward_cloud.alarms import Alarm
from spanward_cloud.settings import Service
from spanward_cloud.store.record import Record
from spanward_cloud.workers import Outage

TAG = "spanward"


class AnnotationFeed:
    def __init__(self, settings: Service) -> None:
        token = settings.token()
        self._url = settings.url
        self._client = GrafanaApi.from_url(
            settings.url.rstrip("/") + "/", TokenAuth(token) if token else None, 10
        ).client

    def step(self, record: Record) -> bool:
        changes = record.alarm_changes(record.cursor("grafana alarms"), 1)
        for change, alarm in changes:
            try:
                self._push(alarm)
            except GrafanaException as error:
                raise Outage(f"{self._url} answered HTTP {error.status_code}") from error
            except OSError as error:
                raise Outage(f"no answer from {self._url} ({type(error).__name__})") from error
            record.move_cursor("grafana alarms", change)
        return bool(changes)

    def _push(self, alarm: Alarm) -> None:
        # Grafana has no idempotency key, so a tag stands in for one. Tags are limited to 100 characters.
        own_tag = f"alarm-{hashlib.sha256(alarm.id.encode()).hexdigest()[:16]}"
        annotation = {
            "time": alarm.raised_ns // 1_000_000,
            "timeEnd": (alarm.cleared_ns or alarm.raised_ns) // 1_000_000,
            "tags": [TAG, f"structure:{alarm.structure}", f"kind:{alarm.finding.kind}", own_tag],
            "text": html.escape(
                f"{alarm.structure}: {alarm.finding.message}", quote=False
            ),  # Grafana renders it as HTML
        }
        if found := self._client.GET(f"/annotations?type=annotation&tags={own_tag}"):
            self._client.PATCH(f"/annotations/{int(found[0]['id'])}", json=annotation)
        else:
            self._client.POST("/annotations", json=annotation)
