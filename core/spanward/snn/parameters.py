"""What is fixed about an LSNN before training."""

import math
from typing import Literal

import msgspec
import numpy as np

from spanward.arrays import Floats

InputKind = Literal["spikes", "currents"]


class LSNNParameters(msgspec.Struct, frozen=True):
    """Time constants are in ticks. The defaults lie on the grid of the thesis's Table 4.2."""

    input: InputKind = "spikes"
    exposure_ticks: int = 5  # how long the network sees each frame of its input
    tau_membrane: float = 20.0
    tau_adaptation: float = 500.0
    tau_output: float = 3.0
    threshold_coefficient: float = 0.03
    adaptation_step: float = 0.07
    refractory_ticks: int = 2  # a count of n blocks the n - 1 ticks after a spike

    def __post_init__(self) -> None:
        if not 1 <= self.exposure_ticks <= 255:
            raise ValueError("exposure_ticks must be 1 to 255")
        positive = (self.tau_membrane, self.tau_adaptation, self.tau_output, self.threshold_coefficient)
        if not all(0 < value < 1e9 for value in positive):
            raise ValueError("time constants and the threshold coefficient must be positive")
        if not (0 <= self.adaptation_step < 1e9 and 0 <= self.refractory_ticks < 1e9):
            raise ValueError("adaptation_step and refractory_ticks must not be negative")

    def constants(self) -> Floats:
        """The kernels' alpha, rho, beta, v_th, xi and refractory count."""
        alpha, rho, beta = (math.exp(-1 / tau) for tau in (self.tau_membrane, self.tau_adaptation, self.tau_output))
        v_th = self.threshold_coefficient / (1 - alpha)
        return np.array([alpha, rho, beta, v_th, self.adaptation_step, self.refractory_ticks])
