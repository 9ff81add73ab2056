"""Showing a page in a site's own time zone. All else is in UTC, so this works on finished text and figures."""

import re
from datetime import UTC, datetime
from typing import Any
from zoneinfo import ZoneInfo

from spanward.reports.plots import TIME_AXIS, Figure

_READABLE = re.compile(r"(\d{4}-\d\d-\d\d \d\d:\d\d(:\d\d)?) UTC")


def text_in_zone(text: str, zone: str) -> str:
    """The text, with each time that is written as `readable` writes it, or without the seconds, in the zone."""

    def local(found: re.Match[str]) -> str:
        try:
            return f"{_local(found[1], zone):%Y-%m-%d %H:%M{':%S' * bool(found[2])} %Z}"
        except ValueError, OverflowError:  # Somebody's note only looks like a time.
            return found[0]

    return _READABLE.sub(local, text)


def figure_in_zone(figure: Figure, zone: str) -> Figure:
    def local(stamp: str) -> str:
        return _local(stamp, zone).replace(tzinfo=None).isoformat()

    layout: dict[str, Any] = figure["layout"]
    if zone == "UTC" or layout["xaxis"].get("title") != TIME_AXIS["title"]:
        return figure
    shapes = [
        shape | {key: local(shape[key]) for key in ("x0", "x1") if isinstance(shape[key], str)}
        for shape in layout.get("shapes", ())
    ]
    return figure | {
        "data": [trace | {"x": [*map(local, trace["x"])]} for trace in figure["data"]],
        "layout": layout | {"xaxis": layout["xaxis"] | {"title": {"text": f"Time ({zone})"}}, "shapes": shapes},
    }


def _local(utc: str, zone: str) -> datetime:
    return datetime.fromisoformat(utc).replace(tzinfo=UTC).astimezone(ZoneInfo(zone))
