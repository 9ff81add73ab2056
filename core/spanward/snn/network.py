"""A trained LSNN, ready to run."""

from dataclasses import dataclass
from functools import partial

import numpy as np

from spanward.arrays import Array, Flags, Floats
from spanward.snn import kernels
from spanward.snn.parameters import LSNNParameters


@dataclass(frozen=True)
class Activity:
    logits: Floats  # [batch, outputs]
    spikes: Flags  # [batch, ticks, neurons]


class LSNN:
    """Input is [batch, frames, inputs]: uint8 ticks from `rank_order`, or currents.

    Weights have one row per sender: `w_in` [inputs, neurons], `w_rec` [neurons, neurons] with a zero
    diagonal, `w_out` [neurons, outputs]. The network computes in the precision of `w_in`.
    """

    def __init__(self, parameters: LSNNParameters, w_in: Floats, w_rec: Floats, w_out: Floats, bias: Floats) -> None:
        if not (
            w_in.ndim == 2
            and bias.ndim == 1
            and w_rec.shape == (w_in.shape[1],) * 2
            and w_out.shape == (w_in.shape[1], len(bias))
        ):
            shapes = ", ".join(str(weights.shape) for weights in (w_in, w_rec, w_out, bias))
            raise ValueError(f"weights of shapes {shapes} do not form a network")
        if not all(np.isfinite(weights).all() for weights in (w_in, w_rec, w_out, bias)):
            raise ValueError("a weight is not finite")
        if w_rec.diagonal().any():
            raise ValueError("the diagonal of w_rec must be zero: a neuron has no synapse onto itself")
        precision = np.dtype(np.float64 if w_in.dtype == np.float64 else np.float32)
        self.parameters = parameters
        self.inputs, self.neurons = w_in.shape
        self.outputs = len(bias)
        # Silent neurons fill the last vector register: a ragged end costs more than they do.
        spare = -self.neurons % kernels.LANES
        self._w_in = np.array(np.pad(w_in, ((0, 0), (0, spare))), precision, order="C")
        self._w_rec = np.array(np.pad(w_rec, (0, spare)), precision, order="C")
        self._readout = np.array(np.vstack([np.pad(w_out, ((0, spare), (0, 0))), bias]), precision, order="C")
        self._precision, self._frame_shape = precision, (self.inputs,)
        self._constants = parameters.constants().astype(precision)
        self._exposure = parameters.exposure_ticks
        self._input_type = np.dtype(np.uint8) if parameters.input == "spikes" else precision
        fixed = self._exposure, self._w_in, self._w_rec, self._readout, self._constants
        x, logits = np.empty((1, 1, self.inputs), self._input_type), np.empty((1, self.outputs), precision)
        self._infer = partial(kernels.inference(len(self._w_rec), *fixed, x, logits), *fixed)

    def weights(self) -> dict[str, Floats]:
        """The constructor's arrays, by name."""
        return {
            "w_in": self._w_in[:, : self.neurons].copy(),
            "w_rec": self._w_rec[: self.neurons, : self.neurons].copy(),
            "w_out": self._readout[: self.neurons].copy(),
            "bias": self._readout[-1].copy(),
        }

    def infer(self, x: Array) -> Floats:
        """Logits [batch, outputs]."""
        shape = x.shape
        if x.dtype is not self._input_type or shape[2:] != self._frame_shape or not x.flags.c_contiguous:
            x = self._checked(x)
        logits = np.empty((shape[0], self.outputs), self._precision)
        self._infer(x, logits)
        return logits

    def activity(self, x: Array) -> Activity:
        """The logits, with every spike of the recurrent layer."""
        x = self._checked(x)
        if self.parameters.input == "spikes":
            drive, hold = kernels.project_spikes(x, self._exposure, self._w_in), 1
        else:
            drive, hold = x @ self._w_in, self._exposure
        logits, _, spikes = kernels.record(drive, hold, self._w_rec, self._readout, self._constants)
        return Activity(logits, spikes[..., : self.neurons] > 0)

    def _checked(self, x: Array) -> Array:
        if x.ndim != 3 or x.shape[2] != self.inputs:
            raise ValueError(f"input must have shape [batch, frames, {self.inputs}], not {list(x.shape)}")
        if x.dtype is not self._input_type:
            if self.parameters.input == "spikes" and x.dtype != np.uint8:
                raise ValueError(f"spike input is uint8 ticks, as `rank_order` gives, not {x.dtype}")
            x = x.astype(self._input_type)
        return np.ascontiguousarray(x)
