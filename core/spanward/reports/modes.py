"""The page that `modes --report` writes."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from spanward.dsp.spectra import moving_mean
from spanward.modal import Identification
from spanward.reports.pages import Pages
from spanward.reports.plots import BLUE, GREY, RED, Figure, figure, titled
from spanward.times import DATED_FROM_NS, SECOND_NS, readable
from spanward.words import listed

_SAME = 0.02  # A mode moves by so much from record to record.


def write_modes_report(
    path: Path,
    paths: Sequence[Path],
    modes: Sequence[Mapping[str, Any]],
    identification: Identification | None,
    start_ns: int,
    notes: list[str],
) -> None:
    figures = []
    if identification and identification.poles:
        when = readable(start_ns) if start_ns >= DATED_FROM_NS else f"{start_ns / SECOND_NS:.0f} s"
        caption = f"Of the record with the most modes, from {when}. A mode is a column of poles that stands on a peak."
        found_hz, listed_hz = [mode.frequency_hz for mode in identification.modes], [m["frequency_hz"] for m in modes]
        if absent := [f"{hz:.3f}" for hz in listed_hz if all(abs(hz / other - 1) > _SAME for other in found_hz)]:
            caption += f" It has none at {listed(absent)} Hz, which other records show."
        figures.append(("Stabilisation diagram", caption, _stabilisation(identification)))
    title = "Modes of " + ", ".join(given.name for given in paths[:3])
    Pages().write(path, "modes.html", title=title, modes=modes, figures=figures, notes=notes)


def _stabilisation(identification: Identification) -> Figure:
    frequencies_hz = np.concatenate([poles.frequencies_hz for poles in identification.poles])
    orders = np.concatenate([poles.orders for poles in identification.poles])
    stable = np.array(
        [any(abs(hz / mode.frequency_hz - 1) < 0.005 for mode in identification.modes) for hz in frequencies_hz], bool
    )
    decibels = 10 * np.log10(moving_mean(identification.spectrum[1:].astype(float), 1) + 1e-30)
    spectrum = {
        "x": identification.frequencies_hz[1:].round(4).tolist(),
        "y": (decibels - decibels.max()).round(1).tolist(),
    }
    traces = [
        {"name": "spectrum", **spectrum, "line": {"color": BLUE, "width": 1}},
        *(
            {
                "name": name,
                "x": frequencies_hz[shown].round(4).tolist(),
                "y": orders[shown].tolist(),
                "yaxis": "y2",
                "mode": "markers",
                "marker": marker,
            }
            for name, shown, marker in (
                ("other poles", ~stable, {"color": GREY, "size": 4, "symbol": "circle-open"}),
                ("poles of a mode", stable, {"color": RED, "size": 6}),
            )
        ),
    ]
    order_axis = titled(
        "Model order",
        overlaying="y",
        side="right",
        showgrid=False,
        automargin=True,
        rangemode="tozero",
        tickmode="auto",
    )
    x_axis = titled("Frequency (Hz)", range=[0, float(identification.frequencies_hz[-1])])
    return figure(traces, x_axis, titled("Power (dB below the peak)"), yaxis2=order_axis, height=480)
