"""Each alarm is one annotation, which gains its end when the alarm clears."""

import hashlib
import html
import logging

from spanward_cloud.database.database import Database
from spanward_cloud.feeds.grafana import TAG
from spanward_cloud.feeds.grafana.client import Grafana, Refused
from spanward_cloud.lifecycle import CLOUD_ITSELF, Action, Case

log = logging.getLogger(__name__)

_SHOWN = (Action.RAISE, Action.UPDATE, Action.WORSEN, Action.CLEAR, Action.CLOSE, Action.CORRECT)


class AnnotationFeed:
    def __init__(self, grafana: Grafana) -> None:
        self._grafana = grafana

    def step(self, database: Database) -> bool:
        changes = database.cases.changes_after(database.cursor("grafana alarms"), 50)
        for case in {change.case.alarm.id: change.case for change in changes if change.action in _SHOWN}.values():
            try:
                self._push(case)
            except Refused as error:
                if error.status != 400:
                    raise
                log.error("Grafana refused the annotation of %s for good: %s", case.alarm.id, error)
        if changes:
            database.move_cursor("grafana alarms", changes[-1].id)
        return bool(changes)

    def _push(self, case: Case) -> None:
        alarm = case.alarm
        # Grafana has no idempotency key, so a tag stands in for one. Tags are limited to 100 characters.
        alarm_tag = f"alarm-{hashlib.sha256(alarm.id.encode()).hexdigest()[:16]}"
        name = "All structures" if alarm.structure == CLOUD_ITSELF else alarm.structure
        text = f"{name}: {alarm.finding.message}" + (f" Closed as: {case.outcome}." if case.outcome else "")
        annotation = {
            "time": alarm.raised_ns // 1_000_000,
            "timeEnd": max(alarm.cleared_ns or 0, alarm.raised_ns) // 1_000_000,
            "tags": [TAG, f"structure:{alarm.structure}", f"kind:{alarm.finding.kind}", alarm_tag],
            "text": html.escape(text, quote=False),  # Grafana renders it as HTML.
        }
        if existing := self._grafana.call("GET", f"/annotations?type=annotation&tags={alarm_tag}"):
            self._grafana.call("PATCH", f"/annotations/{int(existing[0]['id'])}", annotation)
        else:
            self._grafana.call("POST", "/annotations", annotation)
