"""The named ways from samples to network input."""

from dataclasses import dataclass

from spanward.detect.features import Spectra
from spanward.detect.windows import Trigger


@dataclass(frozen=True)
class Preset:
    trigger: Trigger
    features: Spectra | None  # None: bands round the modes that are found
    neurons: int
    exposure_ticks: int


PRESETS = {
    "bands": Preset(Trigger(), None, 32, 10),
    # Section 4.2's first pipeline, at T = 50 s and W = 5.
    "thesis-segments": Preset(Trigger(50, 10, "grid", least_loud=1), Spectra(7.0, segments=5), 64, 10),
    # Its second, at 12.5 Hz: 150 coefficients of 24 s, or 50 of 8 s.
    "thesis-150": Preset(Trigger(24, least_loud=1, high_hz=6.25), Spectra(6.25), 20, 5),
    "thesis-50": Preset(Trigger(8, least_loud=1, high_hz=6.25), Spectra(6.25), 20, 5),
}

# What commissioning needs.
FEWEST_SURVEYS = 18
SHORTEST_H = 36
RECOMMENDED_DAYS = 14
