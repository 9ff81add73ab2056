"""The look of every chart, as Plotly's JSON, and the charts that the console shares with the commands' reports."""

import re
import statistics
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import lru_cache
from itertools import cycle, pairwise
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from spanward.indicators import INDICATORS
from spanward.monitor import Assessment
from spanward.monitor.alarms import Alarm
from spanward.names import by_length
from spanward.reports.spikes import Spikes
from spanward.times import iso

Figure = dict[str, Any]  # Beside Plotly's `data` and `layout`, it may have a `note` for the reader.
Points = dict[str, list[tuple[int, float]]]  # By series, times and values.

BLUE, AMBER, RED, GREY = "#2166a5", "#b3710a", "#b42318", "#98a2ad"
PALETTE = [BLUE, AMBER, "#2a7f62", "#7b52ab", "#c2467e", "#178a9e", "#6b7a1f", "#55606b", "#8c5a3c", "#4a9fe0"]
AXIS = {"gridcolor": "#e8ebee", "zerolinecolor": "#c9cfd6", "automargin": True}
TIME_AXIS = {"title": {"text": "Time of the data (UTC)"}, "type": "date"}
_SYMBOLS = ("diamond", "circle", "square", "cross")
_MOST_SHOWN, _SHOWN_OF_MANY, _MOST_OFFERED = 6, 4, 12
_BESIDE_TOP = {"textposition": "end", "textangle": 0, "xanchor": "right", "yanchor": "top"}


def figure(traces: Iterable[dict[str, Any]], x: dict[str, Any], y: dict[str, Any], **layout: Any) -> Figure:
    return {
        "data": list(traces),
        "layout": {
            "xaxis": AXIS | x,
            "yaxis": AXIS | y,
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


@lru_cache(maxsize=1 << 14)
def stamp(time_ns: int) -> str:
    """A time for Plotly. It has no zone, which Plotly would drop anyway."""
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
    # A line across an outage would pass for data.
    steps_ns = [later.time_ns - earlier.time_ns for earlier, later in pairwise(assessments)]
    longest_ns = 3 * statistics.median(steps_ns or [0])
    with_breaks = [assessments[0]]
    for step_ns, assessment in zip(steps_ns, assessments[1:], strict=True):
        with_breaks += [Assessment(assessment.time_ns - 1), assessment] if step_ns > longest_ns else [assessment]
    assessments = with_breaks
    times = [stamp(assessment.time_ns) for assessment in assessments]
    series = {name: [assessment.evidence_of(name) for assessment in assessments] for name in INDICATORS}
    traces = [
        {
            "name": INDICATORS[name].title,
            "x": times,
            "y": [None if value is None else round(max(value, 0), 3) for value in values],
            "mode": "lines+markers",
            "marker": {"size": 5 if len(times) < 150 else 3, "symbol": symbol, "color": colour},
            "line": {"width": 1.5},
        }
        for (name, values), symbol, colour in zip(series.items(), cycle(_SYMBOLS), cycle(PALETTE))
        if any(value is not None for value in values)
    ]
    top = 1.12 * max(1.1, *(value or 0 for values in series.values() for value in values))
    shapes = [level(1, "alarm limit"), *alarm_marks(alarms, assessments[0].time_ns)]
    return figure(
        traces, TIME_AXIS, titled("Evidence (1 = limit)", range=[-0.03 * top, top]), shapes=shapes, showlegend=True
    )


def has_evidence(assessments: Iterable[Assessment]) -> bool:
    return any(assessment.evidence_of(name) is not None for assessment in assessments for name in INDICATORS)


def indicator_charts(
    assessments: Sequence[Assessment], said: str = "", extremes: Mapping[str, Points] = {}
) -> dict[str, Figure]:
    """A chart of the values of each indicator that has any, by the indicator's name.

    `said` is the text of the alarms, and `extremes` has further points by indicator, where the assessments are thinned.
    """
    charts = {}
    for name, indicator in INDICATORS.items():
        points: Points = defaultdict(list)
        for assessment in assessments:
            for series, value in assessment.of(name).values.items():
                points[series].append((assessment.time_ns, value))
        for series, more in extremes.get(name, {}).items():
            points[series] += more
        if points:
            charts[name] = series_chart(
                points, indicator.series_title, indicator.value_title, indicator.value_scale, said
            )
    return charts


def series_chart(
    points: Points,
    title_of: Callable[[str], str],
    value_title: str,
    scale: float,
    said: str,
    lowest_first: bool = False,
) -> Figure:
    """Of many series, those that `said` names and those that have gone furthest out are shown, and more offered.

    With `lowest_first`, the series are modes, and the lowest are shown instead of the furthest.
    """
    ordered = {series: sorted({*points[series]}) for series in sorted(points, key=by_length)}
    names, shown = [*ordered], len(ordered)
    if len(names) > _MOST_SHOWN:
        named = {series for series in names if re.search(rf"(?<![\w.]){re.escape(title_of(series))}(?!\w)", said)}
        ranks = {
            s: float(s.split()[-1]) if lowest_first else -_furthest([v for _, v in each]) for s, each in ordered.items()
        }
        names.sort(key=lambda series: (series not in named, ranks[series]))
        shown = max(_SHOWN_OF_MANY, len(named) + 1)
    traces = [
        {
            "name": title_of(series),
            "x": [stamp(time_ns) for time_ns, _ in ordered[series]],
            "y": [float(f"{scale * value:.4g}") for _, value in ordered[series]],
            "mode": "markers",
            "marker": {"size": 6 if len(ordered[series]) < 150 else 3},
            "visible": number < shown,
        }
        for number, series in enumerate(names[: max(shown, _MOST_OFFERED)])
    ]
    chart = figure(traces, TIME_AXIS, titled(value_title, exponentformat="none"), showlegend=True)
    if shown < len(names):
        others = "the lowest" if lowest_first else "those that went furthest"
        chart["note"] = f"It shows {shown} of {len(names)}: any that an alarm names, and {others}."
    return chart


def _furthest(values: Sequence[float]) -> float:
    """How far three values in a row have gone, so that one stray does not count."""
    sizes = np.abs(values)
    return float(np.median(sliding_window_view(sizes, min(len(sizes), 3)), axis=1).max())


def raster(spikes: Spikes) -> Figure:
    """A spike raster, with the inputs in the upper part and the recurrent neurons below them."""

    def marks(name: str, fired: list[tuple[int, int]], colour: str, axis: str) -> dict[str, Any]:
        marker = {"symbol": "line-ew-open", "size": 14, "line": {"width": 2}, "color": colour}
        points = {"x": [tick for tick, _ in fired], "y": [source for _, source in fired]}
        return points | {"name": name, "yaxis": axis, "mode": "markers", "marker": marker}

    traces = [marks("Recurrent neurons", spikes.of_neurons, AMBER, "y")]
    y_axis, layout = titled("Neuron", range=[-1, spikes.neurons], zeroline=False), {}
    if spikes.of_inputs:
        traces.append(marks("Inputs", spikes.of_inputs, BLUE, "y2"))
        layout["yaxis2"] = AXIS | titled("Input", domain=[0.42, 1], range=[-2, spikes.inputs], zeroline=False)
        y_axis["domain"] = [0, 0.36]
    return figure(traces, titled("Tick", range=[0.5, spikes.ticks + 0.5]), y_axis, **layout)
