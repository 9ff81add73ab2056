"""The LSNN's forward pass: equations 4.4-4.8 of the thesis, event-driven.

    v[t] = alpha v[t-1] + W_rec z[t-1] + W_in x[t] - v_th z[t-1]     membrane
    a[t] = rho a[t-1] + z[t-1]                                       adaptation
    z[t] = 1 if v[t] >= v_th + xi a[t] and not refractory, else 0    spike
    y[t] = beta y[t-1] + W_out z[t] + b                              readout

The logits are y averaged over the ticks. Weights are stored one row per sender, so a spike adds one
contiguous row and a silent sender costs nothing. `drive` is W_in x: each of its rows lasts `hold` ticks.
The kernels check no shapes; `LSNN` and the torch module do.
"""

from collections.abc import Callable
from functools import cache
from typing import Any

import numpy as np
from llvmlite import ir
from numba import njit, typeof, types
from numba.core import cgutils
from numba.extending import intrinsic

from spanward.arrays import Array, Floats, Integers

# Fused multiply-add only: sums keep their order, and NaN keeps its meaning.
FAST = {"contract"}
LANES = 8


@intrinsic
def _add_lanes(_context: Any, target: Any, row: Any, source: Any, sender: Any, at: Any, gain: Any) -> Any:
    """target[row, at : at + LANES] += gain * source[sender, at : at + LANES], as one vector operation.

    The compiler cannot prove that the arrays do not overlap, and left to itself adds short rows a value at a time.
    """

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> None:
        vector = ir.VectorType(context.get_data_type(target.dtype), LANES)

        def address(which: int) -> Any:
            array = context.make_array(signature.args[which])(context, builder, values[which])
            first = cgutils.get_item_pointer(
                context, builder, signature.args[which], array, [values[which + 1], values[4]]
            )
            return builder.bitcast(first, vector.as_pointer())

        gains = ir.Constant(vector, None)
        for lane in range(LANES):
            gains = builder.insert_element(gains, values[5], ir.IntType(32)(lane))
        scaled = builder.fmul(gains, builder.load(address(2), align=4), flags=[*FAST])
        builder.store(builder.fadd(builder.load(address(0), align=4), scaled, flags=[*FAST]), address(0), align=4)

    return types.void(target, types.intp, source, types.intp, types.intp, target.dtype), generate


@njit(cache=True, fastmath=FAST, inline="always")
def _add_row(target: Floats, row: int, source: Floats, sender: int, gain: float, neurons: int) -> None:
    whole = neurons - neurons % LANES
    for at in range(0, whole, LANES):
        _add_lanes(target, row, source, sender, at, gain)  # type: ignore[call-arg]
    for j in range(whole, neurons):
        target[row, j] += gain * source[sender, j]


@njit(cache=True, fastmath=FAST, inline="always")
def add_spikes(ticks: Integers, exposure: int, w_in: Floats, drive: Floats, neurons: int) -> None:
    firing = np.empty(ticks.shape[1], np.uint32)
    for frame in range(ticks.shape[0]):
        # Listing them without a branch is quicker than guessing, input by input, whether it fires.
        count = 0
        for source in range(ticks.shape[1]):
            firing[np.uint64(count)] = source
            count += ticks[frame, source] != 0
        for place in range(count):
            fired = firing[place]
            tick = int(ticks[frame, fired])
            if tick > exposure:
                raise ValueError("an input fires after the end of its exposure")
            _add_row(drive, frame * exposure + tick - 1, w_in, fired, 1.0, neurons)


@njit(cache=True, fastmath=FAST, inline="always")
def add_currents(x: Floats, w_in: Floats, drive: Floats, neurons: int) -> None:
    for frame in range(x.shape[0]):
        for source in range(x.shape[1]):
            current = x[frame, source]
            if not np.isfinite(current):
                raise ValueError("an input current is not finite")
            _add_row(drive, frame, w_in, source, current, neurons)


@njit(cache=True, fastmath=FAST, inline="always")
def run(
    drive: Floats,
    hold: int,
    w_rec: Floats,
    readout: Floats,
    constants: Floats,
    logits: Floats,
    margins: Floats,
    spikes: Floats,
    neurons: int,
) -> None:
    """One sequence. `readout` is W_out with b as its last row.

    Fills `logits`, and `margins` (v minus threshold; -inf while refractory) and `spikes` per tick.
    """
    alpha, rho, beta = constants[0], constants[1], constants[2]
    v_th, xi, refractory = constants[3], constants[4], constants[5]
    ticks, outputs = len(spikes), len(logits)
    state = np.zeros((4, max(neurons, outputs)), drive.dtype)
    v, a, free_at, y = state[0], state[1], state[2], state[3]
    logits[:] = 0
    for t in range(ticks):
        row = np.uint64(t // hold)
        for j in range(neurons):
            v[j] += drive[row, j]
            margin = v[j] - (v_th + xi * a[j])
            margins[t, j] = margin if t >= free_at[j] else -np.inf
            spikes[t, j] = margins[t, j] >= 0
            # From here on v and a hold the part of the next tick that is already known.
            v[j] = alpha * v[j] - v_th * spikes[t, j]
            a[j] = rho * a[j] + spikes[t, j]
        for k in range(outputs):
            y[k] = beta * y[k] + readout[neurons, k]
        for i in range(neurons):
            if spikes[t, i]:
                free_at[i] = t + refractory
                _add_row(state, 0, w_rec, i, 1.0, neurons)
                for k in range(outputs):
                    y[k] += readout[i, k]
        for k in range(outputs):
            logits[k] += y[k] / ticks


def inference(neurons: int, *examples: Any) -> Callable[..., None]:
    """`infer` below, compiled for arguments like `examples`.

    On a small network Numba's check of the arguments' types would cost as much as the work, so it makes none.
    """
    return _inference_for(neurons).compile(tuple(map(typeof, examples)))


@cache
def _inference_for(neurons: int) -> Any:
    """With the width known to the compiler, a row is added in a few vector instructions."""

    @njit(cache=True, fastmath=FAST, error_model="numpy")
    def infer(
        exposure: int, w_in: Floats, w_rec: Floats, readout: Floats, constants: Floats, x: Array, logits: Floats
    ) -> None:
        """Fill `logits` [batch, outputs] from spike ticks (uint8) or currents [batch, frames, inputs]."""
        drive, margins, spikes = np.empty((3, x.shape[1] * exposure, neurons), w_in.dtype)
        for n in range(x.shape[0]):
            drive[:] = 0
            if x.itemsize == 1:
                add_spikes(x[n], exposure, w_in, drive, neurons)
                hold = 1
            else:
                add_currents(x[n], w_in, drive, neurons)
                hold = exposure
            run(drive, hold, w_rec, readout, constants, logits[n], margins, spikes, neurons)

    return infer


@njit(cache=True, fastmath=FAST)
def project_spikes(ticks: Integers, exposure: int, w_in: Floats) -> Floats:
    """The drive [batch, ticks, neurons] of a batch of spike inputs."""
    drive = np.zeros((ticks.shape[0], ticks.shape[1] * exposure, w_in.shape[1]), w_in.dtype)
    for n in range(ticks.shape[0]):
        add_spikes(ticks[n], exposure, w_in, drive[n], w_in.shape[1])
    return drive


@njit(cache=True, fastmath=FAST)
def record(
    drive: Floats, hold: int, w_rec: Floats, readout: Floats, constants: Floats
) -> tuple[Floats, Floats, Floats]:
    """Logits, margins and spikes of a batch: what the backward pass and a raster need."""
    logits = np.empty((drive.shape[0], readout.shape[1]), drive.dtype)
    margins = np.empty((drive.shape[0], drive.shape[1] * hold, drive.shape[2]), drive.dtype)
    spikes = np.empty_like(margins)
    for n in range(drive.shape[0]):
        run(drive[n], hold, w_rec, readout, constants, logits[n], margins[n], spikes[n], drive.shape[2])
    return logits, margins, spikes
