"""Which blocks of a signal stand above its noise."""

import math
from dataclasses import dataclass, field

import numpy as np
from numba import njit

from spanward.arrays import Floats
from spanward.dsp.spectra import power_spectrum

HISTORY_BLOCKS = 300
_MEDIAN_OF_NOISE = math.log(2)  # a bin of white noise is exponential: its median over its mean


def block_powers(blocks: Floats, bins: int) -> tuple[Floats, Floats]:
    """Each row's power below `bins` (equation 4.1, about the mean), and the part of it that is white noise.

    Resonances are narrow, so the median bin measures the noise even while the structure vibrates. A floor
    taken from the quietest moments instead would blind a bridge that is never quiet.
    """
    samples = blocks.shape[1]
    power = power_spectrum(blocks, min(bins, (samples + 1) // 2))[:, 1:] * (2 / samples)
    median = np.sort(power)[:, power.shape[1] // 2]
    return power.sum(axis=1), median * (power.shape[1] / _MEDIAN_OF_NOISE)


@dataclass(eq=False)
class NoiseFloor:
    """The lower quartile of the last `HISTORY_BLOCKS` noise readings."""

    _recent: Floats = field(default_factory=lambda: np.zeros(HISTORY_BLOCKS))
    _ordered: Floats = field(default_factory=lambda: np.zeros(HISTORY_BLOCKS))
    _seen: int = 0

    def follow(self, noise: Floats) -> Floats:
        """The floor after each reading."""
        floors, self._seen = _follow(noise, self._recent, self._ordered, self._seen)
        return floors


@njit(cache=True)
def _follow(noise: Floats, recent: Floats, ordered: Floats, seen: int) -> tuple[Floats, int]:
    size = len(recent)
    floors = np.zeros(len(noise))
    for block, reading in enumerate(noise):
        if reading > 1e-24:  # a frozen output says nothing about the noise
            at = seen if seen < size else np.searchsorted(ordered, recent[seen % size])
            recent[seen % size] = reading
            seen += 1
            while at > 0 and ordered[at - 1] > reading:
                ordered[at] = ordered[at - 1]
                at -= 1
            while at < min(seen, size) - 1 and ordered[at + 1] < reading:
                ordered[at] = ordered[at + 1]
                at += 1
            ordered[at] = reading
        if seen:
            floors[block] = ordered[min(seen, size) // 4]
    return floors, seen
