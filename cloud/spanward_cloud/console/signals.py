"""Raw data made fit to look at: a node's latest minute, and spectra either side of an alarm."""

from dataclasses import dataclass
from datetime import datetime

import numpy as np
import scipy.signal

from spanward.arrays import Floats
from spanward.model.features import SPECTRUM_S, TOP_HZ
from spanward.model.model import Model
from spanward.model.window import Window
from spanward.recordings import Trace
from spanward.reports.spikes import Spikes
from spanward.times import FOREVER_NS, SECOND_NS, Period, to_datetime
from spanward_cloud.archive import samples
from spanward_cloud.database.database import Database
from spanward_cloud.lifecycle import Case

_LIVE_S = 60
_COMPARED_NS = 1200 * SECOND_NS
_RINGING_NS = 30 * SECOND_NS
_MOST_POINTS = 6000


@dataclass
class Spectrum:
    label: str
    node: str
    axis: str
    start: datetime
    end: datetime
    frequencies_hz: list[float]
    density_ug_per_root_hz: list[float]


@dataclass
class Signal:
    start: datetime
    step_s: float
    acceleration_mg: list[float]  # With its mean removed.
    spectrum: Spectrum
    spikes: Spikes | None  # None means that there is no model, or no full window.


def latest(database: Database, structure: str, node: str, model: Model | None) -> Signal | None:
    end_ns = samples.latest_ns(database, structure, node, FOREVER_NS)
    length_s = model.description.trigger.window_s if model else _LIVE_S
    runs = (
        _runs(samples.read(database, structure, [node], end_ns - round((length_s + 1) * SECOND_NS), end_ns))
        if end_ns
        else []
    )
    if not runs:
        return None
    last, values_g = runs[-1][-1], _values_g(runs[-1])
    size = round(length_s * last.rate_hz)
    values_g = values_g[-size:]
    start_ns = last.time_ns(len(last) - len(values_g))
    spikes = None
    if model and len(values_g) == size:
        thermal = model.baseline.environment.follow(None, last.end_ns, last.temperature_c)
        window = Window(node, start_ns, last.rate_hz, values_g, 0, last.temperature_c, False)
        _, coefficients = model.judge(window, thermal)
        spikes = Spikes.of(model, coefficients)
    stride = -(-len(values_g) // _MOST_POINTS)
    shown_mg = (1000 * (values_g - values_g.mean()))[::stride].round(3).tolist()
    return Signal(to_datetime(start_ns), stride / last.rate_hz, shown_mg, _spectrum("Latest", runs[-1:], 10.0), spikes)


def period_before(database: Database, case: Case) -> Period | None:
    """The last raw data of the alarm's first node from before the change began."""
    finding = case.alarm.finding
    end_ns = samples.latest_ns(database, case.alarm.structure, finding.nodes[0], finding.since_ns - _RINGING_NS)
    return (end_ns - _COMPARED_NS, end_ns) if end_ns else None


def before_and_after(database: Database, case: Case) -> list[Spectrum]:
    """The spectra from before the change began, and from the alarm's latest raising."""
    alarm, raised_ns = case.alarm, case.last_raised_ns
    if not alarm.finding.nodes:
        return []
    node, since_ns = alarm.finding.nodes[0], alarm.finding.since_ns
    periods_ns = {}
    if before := period_before(database, case):
        periods_ns["Before"] = before
    if alarm.finding.kind == "impact":
        periods_ns["After"] = raised_ns + _RINGING_NS, raised_ns + _COMPARED_NS
    else:
        periods_ns["After"] = max(since_ns, raised_ns - _COMPARED_NS), raised_ns
    runs_by_label = {
        label: _runs(samples.read(database, alarm.structure, [node], *period)) for label, period in periods_ns.items()
    }
    return [_spectrum(label, runs, SPECTRUM_S / 2) for label, runs in runs_by_label.items() if runs]


def _runs(traces: list[Trace]) -> list[list[Trace]]:
    runs: list[list[Trace]] = []
    for trace in traces:
        if runs and trace.axes == runs[-1][-1].axes and trace.continues(runs[-1][-1]):
            runs[-1].append(trace)
        else:
            runs.append([trace])
    return runs


def _values_g(run: list[Trace]) -> Floats:
    """The acceleration along the last axis, which is the vertical if the node has one."""
    return np.concatenate([trace.counts[:, -1] for trace in run]) * run[0].scale_g


def _spectrum(label: str, runs: list[list[Trace]], segment_s: float) -> Spectrum:
    """The spectrum of the longest run, by Welch's method."""
    run = max(runs, key=lambda run: run[-1].end_ns - run[0].start_ns)
    first, values_g = run[0], _values_g(run)
    size = min(round(segment_s * first.rate_hz), len(values_g))
    hertz, density = scipy.signal.welch(values_g, first.rate_hz, nperseg=size)
    density_ug = 1e6 * np.sqrt(density)
    shown = (hertz >= 0.2) & (hertz <= TOP_HZ)
    period = to_datetime(first.start_ns), to_datetime(run[-1].end_ns)
    return Spectrum(
        label, first.node, first.axes[-1], *period, hertz[shown].round(3).tolist(), density_ug[shown].round(2).tolist()
    )
