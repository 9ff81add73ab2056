"""Each page's charts, by the id of the element that shows them."""

import math
import time
from collections import defaultdict
from collections.abc import Collection, Sequence
from itertools import batched
from operator import attrgetter
from typing import NamedTuple

import numpy as np

from spanward.indicators import INDICATORS, MODES, PEAKS
from spanward.monitor.alarms import critical
from spanward.reports import plots
from spanward.reports.plots import BLUE, GREY, PALETTE, RED, TIME_AXIS, Figure, Points, figure, titled
from spanward.times import DAY_NS, SECOND_NS, Period, from_datetime, readable, readable_duration
from spanward_cloud.archive import samples
from spanward_cloud.console import signals
from spanward_cloud.console.signals import Signal, Spectrum
from spanward_cloud.database.database import Database
from spanward_cloud.database.figures import DAMPING, FREQUENCY, TRAFFIC, Extents, by_series, values_of
from spanward_cloud.database.intervals import ModePoint, Summarised, Summary
from spanward_cloud.lifecycle import Case

_MODES_SHOWN = 4
_MOST_WHOLE, _THINNED_TO, _MOST_STRETCHES = 600, 300, 53
_OLD_NS = 300 * SECOND_NS


class History(NamedTuple):
    """A period's intervals, to be drawn. If they are thinned, the extremes of each few days stand beside them."""

    intervals: list[Summarised]
    total: int
    extremes: dict[str, Points]
    cases: Sequence[Case]
    said: str  # The text of their alarms.

    @classmethod
    def of(
        cls,
        database: Database,
        structure: str,
        period_ns: Period,
        cases: Sequence[Case],
        days: list[Extents] | None = None,
    ) -> History:
        """The caller may already have the extents of the period's `days`."""
        total = database.intervals.count(structure, *period_ns)
        intervals = database.intervals.summaries(
            structure, *period_ns, _THINNED_TO if total > _MOST_WHOLE else _MOST_WHOLE
        )
        extremes = _extremes(days or database.figures.by_day(structure, *period_ns)) if len(intervals) < total else {}
        said = " ".join(case.alarm.finding.message for case in cases)
        return cls(intervals, total, extremes, cases, said)

    def points(self, group: str) -> Points:
        points = {series: [*each] for series, each in self.extremes.get(group, {}).items()}
        for summary, _ in self.intervals:
            for _, series, value in (each for each in values_of(Summarised(summary, None)) if each[0] == group):
                points.setdefault(series, []).append((summary.end_ns, value))
        return points

    def noted(self, figures: dict[str, Figure]) -> dict[str, Figure]:
        """The figures, each saying so if it is thinned."""
        if len(self.intervals) < self.total:
            thinned = f"Of {self.total:,} records it draws {len(self.intervals):,}"
            thinned += ", each with the most evidence of its stretch"
            for name, chart in figures.items():
                more = ", and each series' extremes" * (bool(self.extremes) and name not in ("evidence", "thermal"))
                chart["note"] = f"{chart.get('note', '')} {thinned}{more}.".strip()
        return figures


def _extremes(days: list[Extents]) -> dict[str, Points]:
    """By group, each series' lowest and highest point in each day or few days."""
    extremes: dict[str, Points] = {}
    for group in {group for day in days for group in day} - {FREQUENCY}:
        points = extremes[group] = defaultdict(list)
        for stretch in batched(days, math.ceil(len(days) / _MOST_STRETCHES), strict=False):
            for series, extents in by_series(stretch, group).items():
                low, high = min(extents, key=attrgetter("low")), max(extents, key=attrgetter("high"))
                points[series] += (low.low_ns, low.low), (high.high_ns, high.high)
    return extremes


def mode_title(series: str) -> str:
    """A peak's series has its node before its frequency."""
    return (PEAKS if " " in series else MODES).series_title(series)


def history(drawn: History) -> dict[str, Figure]:
    figures, summaries = _indicators(drawn), [interval.summary for interval in drawn.intervals]
    if any(summary.modes and summary.temperature_c is not None for summary in summaries):
        figures["thermal"] = _against_temperature(summaries, drawn.said)
    if damping := drawn.points(DAMPING):
        figures["damping"] = plots.series_chart(damping, mode_title, "Damping (%)", 100, drawn.said, lowest_first=True)
    if traffic := drawn.points(TRAFFIC):
        figures["traffic"] = plots.series_chart(traffic, str, "Loudest window, RMS (mg)", 1000, "")
        figures["traffic"]["layout"]["yaxis"]["rangemode"] = "tozero"
    return drawn.noted(figures)


def _indicators(drawn: History, names: Collection[str] = INDICATORS) -> dict[str, Figure]:
    """A chart of the evidence of all indicators, and one of the values of each that is named."""
    assessments = [assessment for _, assessment in drawn.intervals if assessment]
    if not plots.has_evidence(assessments):
        return {}
    figures = {"evidence": plots.evidence_chart(assessments, critical(case.alarm for case in drawn.cases))}
    charts = plots.indicator_charts(assessments, drawn.said, drawn.extremes)
    return figures | {f"indicator-{name}": chart for name, chart in charts.items() if name in names}


def _against_temperature(summaries: Sequence[Summary], said: str) -> Figure:
    """A strip for each of the modes that `said` names, and then the lowest. The last day's markers are filled."""
    x_axis = titled("Temperature (°C)")
    tracked: dict[str | None, list[tuple[float, ModePoint, bool]]] = defaultdict(list)
    for summary in summaries:
        for point in summary.modes if summary.temperature_c is not None else ():
            tracked[point.known].append(
                (summary.temperature_c or 0, point, summaries[-1].end_ns - summary.end_ns < DAY_NS)
            )
    by_hz = sorted((name for name in tracked if name), key=lambda name: float(name.split()[-1]))
    known = sorted(
        sorted(by_hz, key=lambda name: said.find(mode_title(name)) % (len(said) + 1))[:_MODES_SHOWN], key=by_hz.index
    )
    if not known:
        found = {"x": [c for c, _, _ in tracked[None]], "y": [point.found_hz for _, point, _ in tracked[None]]}
        return figure([found | {"mode": "markers", "marker": {"size": 4}}], x_axis, titled("Frequency (Hz)"))
    traces, axes = [], {}
    for row, name in enumerate(known):
        readings, axis = sorted(tracked[name], key=lambda reading: reading[0]), f"y{row + 1}" if row else "y"
        edges = [[(p.expected_hz or 0) * (1 + side * (p.band or 0)) for _, p, _ in readings] for side in (-1, 1)]
        celsius, legend = [c for c, _, _ in readings], {"yaxis": axis, "showlegend": row == 0}
        band = {"x": celsius + celsius[::-1], "y": edges[0] + edges[1][::-1], "fill": "toself", "mode": "lines"}
        traces.append(
            band | legend | {"name": "Healthy band", "line": {"width": 0}, "fillcolor": "#dfe6ec", "hoverinfo": "skip"}
        )
        for recent, label, marker in (
            (False, "Earlier", {"symbol": "circle-open", "color": GREY}),
            (True, "Last day", {"color": BLUE}),
        ):
            chosen = [(c, point.found_hz) for c, point, is_recent in readings if is_recent == recent]
            points = {"x": [c for c, _ in chosen], "y": [hz for _, hz in chosen], "mode": "markers"}
            traces.append(points | legend | {"name": label, "marker": marker | {"size": 5}})
        domain = [row / len(known), (row + 0.8) / len(known)]
        axes[axis.replace("y", "yaxis")] = plots.AXIS | titled(
            mode_title(name).replace(" at ", "<br>"), domain=domain, nticks=3
        )
    note = {"note": f"It shows {len(known)} of {len(by_hz)} modes."} if len(known) < len(by_hz) else {}
    return figure(traces, x_axis, {}, **axes) | note


def live(signal: Signal) -> dict[str, Figure]:
    start = signal.start.replace(tzinfo=None).isoformat()
    line = {"x0": start, "dx": 1000 * signal.step_s, "y": signal.acceleration_mg, "line": {"width": 1}}
    figures = {
        "trace": figure([line], TIME_AXIS, titled(f"Acceleration, {signal.spectrum.axis} (mg)"), uirevision=start),
        "spectrum": _spectra([signal.spectrum]),
    }
    if (age_ns := time.time_ns() - from_datetime(signal.start)) > _OLD_NS:
        when = f"{readable(from_datetime(signal.start))}, {readable_duration(age_ns // SECOND_NS // 60 * 60)} ago"
        figures["trace"]["note"] = f"This is the last that the cloud has, from {when}."
    if not any(signal.acceleration_mg):
        figures["trace"]["note"] = f"{figures['trace'].get('note', '')} It does not move: the sensor is stuck.".strip()
        return {"trace": figures["trace"]}
    return figures | ({"raster": plots.raster(signal.spikes)} if signal.spikes else {})


def of_alarm(database: Database, case: Case) -> dict[str, Figure]:
    alarm, figures = case.alarm, {}
    if spectra := signals.before_and_after(database, case):
        figures["spectra"] = _spectra(spectra)
    if alarm.finding.kind == "impact":
        period_ns = case.last_raised_ns - 10 * SECOND_NS, case.last_raised_ns + 30 * SECOND_NS
        if traces := samples.read(database, alarm.structure, [alarm.finding.nodes[0]], *period_ns):
            lines = []
            for colour, axis in zip(PALETTE, traces[0].axes[::-1], strict=False):
                with_axis = [trace for trace in traces if axis in trace.axes]
                values_g = np.concatenate([t.acceleration_g()[:, t.axes.index(axis)] for t in with_axis])
                times_ms = np.concatenate([trace.times_ns() for trace in with_axis]) / 1e6
                seconds = ((times_ms - case.last_raised_ns / 1e6) / 1000).round(4).tolist()
                points = {"x": seconds, "y": (values_g - np.median(values_g)).round(4).tolist()}
                lines.append(points | {"name": f"{traces[0].node}, {axis}", "line": {"width": 1, "color": colour}})
            figures["shock"] = figure(
                lines, titled("Time from the alarm (s)"), titled("Acceleration (g)"), showlegend=True
            )
    elif indicator_names := {name for name, indicator in INDICATORS.items() if indicator.kind == alarm.finding.kind}:
        period_ns = alarm.finding.since_ns - 3 * DAY_NS, max(case.last_raised_ns, alarm.stated_ns) + 3 * DAY_NS
        # The charts show all that it has ever named.
        drawn = History.of(database, alarm.structure, period_ns, [case])
        said = " ".join(change.case.alarm.finding.message for change in database.cases.history(alarm.id))
        figures |= drawn.noted(_indicators(drawn._replace(said=said), indicator_names))
    return figures


def _spectra(spectra: Sequence[Spectrum]) -> Figure:
    styles = {"Before": {"color": GREY, "width": 2.5}, "After": {"color": RED, "width": 1}}
    traces = [
        {
            "name": f"{spectrum.label}: {spectrum.node}, {spectrum.start:%d %b %H:%M}–{spectrum.end:%H:%M} UTC",
            "x": spectrum.frequencies_hz,
            "y": spectrum.density_ug_per_root_hz,
            "line": styles.get(spectrum.label, {"width": 1}),
        }
        for spectrum in spectra
    ]
    x_axis = titled("Frequency (Hz)", type="log", tickvals=[0.2, 0.5, 1, 2, 3, 5, 10, 20, 50])
    densities = [value for spectrum in spectra for value in spectrum.density_ug_per_root_hz if value > 0]
    spread = max(densities, default=1) / min(densities, default=1)
    y_axis = titled("Density (µg/√Hz)", type="log", dtick=1 if spread > 300 else "D2" if spread > 10 else "D1")
    note = {"note": "A spectrum that is missing is that of a signal which does not move: the sensor is stuck."}
    is_flat = any(not any(spectrum.density_ug_per_root_hz) for spectrum in spectra)
    y_axis["minorloglabels"] = "complete"
    return figure(traces, x_axis, y_axis, showlegend=spectra[0].label in styles) | (note if is_flat else {})
