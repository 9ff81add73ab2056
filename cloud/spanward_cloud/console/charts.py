"""Charts as Plotly's JSON."""

from collections.abc import Iterable, Sequence
from typing import Any

from spanward.times import iso
from spanward_cloud.alarms import Alarm
from spanward_cloud.monitor import Assessment

Figure = dict[str, Any]

BLUE, AMBER, RED, GREY = "#2166a5", "#b3710a", "#b42318", "#98a2ad"
PALETTE = [BLUE, AMBER, "#2a7f62", "#7b52ab", "#c2467e", "#178a9e", "#6b7a1f", "#55606b"]
TIME_AXIS = {"title": {"text": "Time of the data (UTC)"}, "type": "date"}
_BESIDE_TOP = {"textposition": "end", "textangle": 0, "xanchor": "right", "yanchor": "top"}


def figure(traces: Iterable[dict[str, Any]], x: dict[str, Any], y: dict[str, Any], **layout: Any) -> Figure:
    axis = {"gridcolor": "#e8ebee", "zerolinecolor": "#c9cfd6", "automargin": True}
    return {
        "data": list(traces),
        "layout": {
            "xaxis": axis | x,
            "yaxis": axis | y,
            "margin": {"l": 56, "r": 12, "t": 8, "b": 44},
            "font": {"family": "system-ui, sans-serif", "size": 12, "color": "#39434d"},
            "colorway": PALETTE,
            "legend": {"orientation": "h", "x": 0, "y": 1.02, "yanchor": "bottom"},
            "uirevision": "kept",
            **layout,
        },
    }


def titled(text: str, **axis: Any) -> dict[str, Any]:
    return {"title": {"text": text}, **axis}


def stamp(time_ns: int) -> str:
    """Without the zone, which Plotly would drop anyway."""
    return iso(time_ns).removesuffix("Z")


def level(y: float, label: str) -> dict[str, Any]:
    line = {"color": RED, "width": 1, "dash": "dash"}
    text = {"text": label, "textposition": "start", "yanchor": "bottom", "font": {"color": RED}}
    return {"type": "line", "xref": "paper", "x0": 0, "x1": 1, "y0": y, "y1": y, "line": line, "label": text}


def alarm_marks(alarms: Iterable[Alarm], from_ns: int) -> list[dict[str, Any]]:
    return [
        {
            "type": "line",
            "yref": "paper",
            "x0": stamp(alarm.raised_ns),
            "x1": stamp(alarm.raised_ns),
            "y0": 0,
            "y1": 1,
            "line": {"color": RED, "width": 1.5},
            "label": {"text": f"{alarm.finding.kind} alarm ", **_BESIDE_TOP, "font": {"color": RED}},
        }
        for alarm in alarms
        if alarm.raised_ns >= from_ns
    ]


def evidence_chart(assessments: Sequence[Assessment], alarms: Iterable[Alarm]) -> Figure:
    times = [stamp(assessment.time_ns) for assessment in assessments]
    series = {"LSNN": [a.lsnn for a in assessments], "Modes": [a.modes for a in assessments]}
    traces = [
        {
            "name": name,
            "x": times,
            "y": [
                None if value is None or a.doubt else max(value, 0)
                for value, a in zip(values, assessments, strict=True)
            ],
            "mode": "lines+markers",
            "marker": {"size": 5, "symbol": symbol},
        }
        for (name, values), symbol in zip(series.items(), ("circle", "diamond"), strict=True)
    ]
    top = 1.12 * max(1.1, *(assessment.evidence for assessment in assessments))
    shapes = [level(1, "alarm limit"), *alarm_marks(alarms, assessments[0].time_ns)]
    return figure(traces, TIME_AXIS, titled("Evidence (1 = limit)", range=[-0.03 * top, top]), shapes=shapes)


def changes_chart(assessments: Sequence[Assessment]) -> Figure:
    """The lowest modes are shown; the legend brings in the others."""
    modes = sorted({mode for assessment in assessments for mode in assessment.changes}, key=float)
    traces = [
        {
            "name": f"{float(mode):.3g} Hz",
            "x": [stamp(a.time_ns) for a in assessments if mode in a.changes],
            "y": [round(100 * a.changes[mode], 3) for a in assessments if mode in a.changes],
            "mode": "markers",
            "marker": {"size": 6},
            "visible": True if number < 5 else "legendonly",
        }
        for number, mode in enumerate(modes[:12])
    ]
    return figure(traces, TIME_AXIS, titled("Change (%)"), showlegend=True)
