"""The page that `replay --report` writes. It keeps a bounded sample of the traces and windows as they pass."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from spanward.arrays import Array, Floats
from spanward.dsp.spectra import band_means, power_spectrum
from spanward.indicators import INDICATORS
from spanward.model.model import Model
from spanward.model.window import Window
from spanward.recordings import Trace
from spanward.replaying import Replay
from spanward.reports import plots
from spanward.reports.pages import Pages
from spanward.reports.plots import BLUE, TIME_AXIS, Figure, figure, stamp, titled
from spanward.reports.spikes import Spikes
from spanward.times import SECOND_NS, readable
from spanward.wire.messages import DAMAGED_ABOVE, WindowResult

_MOST_WINDOWS = 600
_MOST_BUCKETS = 3000
_MOST_NODES = 8
_SPECTRUM_HZ = np.linspace(0.2, 50, 400)


@dataclass(frozen=True)
class _SampledWindow:
    result: WindowResult
    decibels: Floats
    coefficients: Array | None


class _Envelope:
    """A node's least and greatest value in buckets of time, which widen as the recording grows."""

    def __init__(self) -> None:
        self.bucket_ns = SECOND_NS // 4
        self.buckets: dict[int, tuple[float, float]] = {}

    def add(self, trace: Trace) -> None:
        values_mg = 1000 * trace.acceleration_g()[:, -1]
        values_mg -= np.median(values_mg)
        numbers = trace.times_ns() // self.bucket_ns
        firsts = np.flatnonzero(np.diff(numbers, prepend=-1))
        extremes = (extreme.reduceat(values_mg, firsts).tolist() for extreme in (np.minimum, np.maximum))
        self._merge(zip(numbers[firsts].tolist(), zip(*extremes, strict=True), strict=True))
        while len(self.buckets) > _MOST_BUCKETS:
            narrow, self.buckets, self.bucket_ns = self.buckets, {}, 2 * self.bucket_ns
            self._merge((number // 2, extremes) for number, extremes in narrow.items())

    def _merge(self, buckets: Iterable[tuple[int, tuple[float, ...]]]) -> None:
        for number, (low, high) in buckets:
            old_low, old_high = self.buckets.get(number, (low, high))
            self.buckets[number] = min(low, old_low), max(high, old_high)

    def line(self) -> dict[str, list[Any]]:
        times: list[str] = []
        values: list[float | None] = []
        for number, (low, high) in sorted(self.buckets.items()):
            ends = [round(low, 3), round(high, 3), *([] if number + 1 in self.buckets else [None])]
            times += [stamp(number * self.bucket_ns)] * len(ends)
            values += ends
        return {"x": times, "y": values}


class ReplayReport:
    def __init__(self, model: Model | None) -> None:
        self._model = model
        self._envelopes: dict[str, _Envelope] = {}
        self._sampled: list[_SampledWindow] = []
        self._windows, self._stride = 0, 1

    def watching(self, traces: Iterable[Trace]) -> Iterator[Trace]:
        for trace in traces:
            if trace.node in self._envelopes or len(self._envelopes) < _MOST_NODES:
                self._envelopes.setdefault(trace.node, _Envelope()).add(trace)
            yield trace

    def see_window(self, window: Window, result: WindowResult, coefficients: Array | None) -> None:
        is_next = self._windows % self._stride == 0
        if is_next and len(self._sampled) == _MOST_WINDOWS:
            pairs = zip(self._sampled[::2], self._sampled[1::2], strict=True)
            self._sampled, self._stride = [max(pair, key=lambda w: _rank(w.result)) for pair in pairs], 2 * self._stride
        if is_next or _rank(result) > _rank(self._sampled[-1].result):
            del self._sampled[len(self._sampled) - (not is_next) :]
            length_s = len(window.signal_g) / window.rate_hz
            power = power_spectrum(window.signal_g, int(50 * length_s) + 1)[np.newaxis]
            power = band_means(power, _SPECTRUM_HZ[np.newaxis] * length_s, np.ones((1, 1)))[0, 0].astype(float)
            self._sampled.append(
                _SampledWindow(result, 10 * np.log10(np.maximum(power / (power.max() + 1e-30), 1e-5)), coefficients)
            )
        self._windows += 1

    def write(self, path: Path, paths: Sequence[Path], outcome: Replay, notes: list[str]) -> None:
        sampled = sorted(self._sampled, key=lambda window: window.result.start_ns)
        shading = "shaded where a window passed the threshold" if self._stride == 1 else "as its range over time"
        thinned = f" It shows {len(sampled):,} of {self._windows:,} windows: of each {self._stride}, the highest."
        thinned *= self._stride > 1
        figures = [("Trace", f"Vertical acceleration about its rest, {shading}.", self._trace(sampled))]
        if plots.has_evidence(outcome.assessments):
            evidence = plots.evidence_chart(outcome.assessments, outcome.alarms.values())
            figures.append(("Evidence", "Each indicator raises an alarm when it reaches 1.", evidence))
        if len(outcome.assessments) > 2:
            charts = plots.indicator_charts(
                outcome.assessments, " ".join(a.finding.message for a in outcome.alarms.values())
            )
            figures += [(INDICATORS[name].title, INDICATORS[name].caption, chart) for name, chart in charts.items()]
        if sampled:
            figures.append(("Spectra", f"Each window's power, in dB below its own peak.{thinned}", _spectra(sampled)))
        if sampled and self._model:
            figures.append(
                (
                    "Verdicts",
                    f"The LSNN's score for single windows. No one of them raises an alarm.{thinned}",
                    _verdicts(sampled),
                )
            )
            shown = max(sampled, key=lambda window: _rank(window.result))
            caption = (
                f"The window with the highest score: node {shown.result.node} at {readable(shown.result.start_ns)}."
            )
            if shown.coefficients is not None:
                figures.append(("Spike raster", caption, plots.raster(Spikes.of(self._model, shown.coefficients))))
        for *_, chart in figures:
            chart["layout"].setdefault("height", 340)
        Pages().write(
            path,
            "replay.html",
            title="Replay of " + ", ".join(given.name for given in paths[:3]),
            outcome=outcome,
            status=outcome.monitor.status(),
            results=[window.result for window in sampled],
            figures=figures,
            notes=notes,
        )

    def _trace(self, sampled: list[_SampledWindow]) -> Figure:
        traces, axes, shapes = [], {}, []
        count = len(self._envelopes)
        for row, (node, envelope) in enumerate(sorted(self._envelopes.items())):
            name = f"y{row + 1}" if row else "y"
            traces.append({**envelope.line(), "name": node, "yaxis": name, "line": {"color": BLUE, "width": 1}})
            domain = [1 - (row + 0.92) / count, 1 - row / count]
            axes[name.replace("y", "yaxis")] = titled(f"{node} (mg)", domain=domain, automargin=True)
            shade = {
                "type": "rect",
                "yref": f"{name} domain",
                "y0": 0,
                "y1": 1,
                "layer": "below",
                "fillcolor": "#fbe7bd",
            }
            shapes += [
                shade | {"x0": stamp(window.result.start_ns), "x1": stamp(window.result.end_ns), "line": {"width": 0}}
                for window in sampled
                if window.result.node == node and self._stride == 1
            ]
        x_axis = TIME_AXIS | {"anchor": f"y{count}" if count > 1 else "y"}
        return figure(traces, x_axis, {}, **axes, shapes=shapes, showlegend=False, height=180 + 100 * count)


def _rank(result: WindowResult) -> tuple[float, float]:
    return result.verdict.score if result.verdict else 0, result.rms_g


def _spectra(sampled: list[_SampledWindow]) -> Figure:
    heatmap = {
        "type": "heatmap",
        "x": list(range(1, len(sampled) + 1)),
        "y": ((_SPECTRUM_HZ[1:] + _SPECTRUM_HZ[:-1]) / 2).round(2).tolist(),
        "z": np.array([window.decibels for window in sampled]).T.round().astype(int).tolist(),
        "zmin": -35,
        "zmax": 0,
        "colorscale": [[0, "#ffffff"], [0.5, "#8fb8dc"], [1, "#0b2f52"]],
        "colorbar": {"title": {"text": "dB"}, "thickness": 12},
    }
    return figure([heatmap], titled("Window, in order of time"), titled("Frequency (Hz)"), height=380)


def _verdicts(sampled: list[_SampledWindow]) -> Figure:
    traces = []
    for node in sorted({window.result.node for window in sampled}):
        results = [window.result for window in sampled if window.result.node == node]
        scores = [result.verdict.score if result.verdict else None for result in results]
        traces.append(
            {"name": node, "x": [stamp(result.start_ns) for result in results], "y": scores, "mode": "markers"}
        )
    return figure(
        traces,
        TIME_AXIS,
        titled("Score", range=[-0.05, 1.05]),
        shapes=[plots.level(DAMAGED_ABOVE, "above: looks damaged")],
    )
