"""The LSNN's forward pass: equations 4.4-4.8 of the thesis, event-driven.

    v[t] = alpha v[t-1] + W_rec z[t-1] + W_in x[t] - v_th z[t-1]     membrane
    a[t] = rho a[t-1] + z[t-1]                                       adaptation
    z[t] = 1 if v[t] >= v_th + xi a[t] and not refractory, else 0    spike
    y[t] = beta y[t-1] + W_out z[t] + b                              readout

The logits are y averaged over the ticks. Weights are stored one row per sender, so a spike adds one
contiguous row and a silent sender costs nothing. `drive` is W_in x: each of its rows lasts `hold` ticks.
The kernels check no shapes; `LSNN` and the torch module do.
"""

import numpy as np
from numba import njit

from spanward.arrays import Array, Floats, Integers

# Fused multiply-add only: sums keep their order, and NaN keeps its meaning.
FAST = {"contract"}


@njit(cache=True, fastmath=FAST, inline="always")
def add_spikes(ticks: Integers, exposure: int, w_in: Floats, drive: Floats) -> None:
    for frame in range(ticks.shape[0]):
        for source in range(ticks.shape[1]):
            tick = np.int64(ticks[frame, source])
            if tick:
                if tick > exposure:
                    raise ValueError("an input fires after the end of its exposure")
                row = np.uint64(frame * exposure + tick - 1)
                for j in range(w_in.shape[1]):
                    drive[row, j] += w_in[source, j]


@njit(cache=True, fastmath=FAST, inline="always")
def add_currents(x: Floats, w_in: Floats, drive: Floats) -> None:
    for frame in range(x.shape[0]):
        for source in range(x.shape[1]):
            current = x[frame, source]
            if not np.isfinite(current):
                raise ValueError("an input current is not finite")
            for j in range(w_in.shape[1]):
                drive[frame, j] += current * w_in[source, j]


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
) -> None:
    """One sequence. `readout` is W_out with b as its last row.

    Adds to `logits`, and fills `margins` (v minus threshold; -inf while refractory) and `spikes` per tick.
    """
    alpha, rho, beta = constants[0], constants[1], constants[2]
    v_th, xi, refractory = constants[3], constants[4], constants[5]
    ticks, neurons = spikes.shape
    outputs = logits.shape[0]
    state = np.zeros((4, max(neurons, outputs)), drive.dtype)
    v, a, free_at, y = state[0], state[1], state[2], state[3]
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
                for j in range(neurons):
                    v[j] += w_rec[i, j]
                for k in range(outputs):
                    y[k] += readout[i, k]
        for k in range(outputs):
            logits[k] += y[k] / ticks


@njit(cache=True, fastmath=FAST)
def infer(x: Array, exposure: int, w_in: Floats, w_rec: Floats, readout: Floats, constants: Floats) -> Floats:
    """Logits [batch, outputs] for spike ticks (uint8) or currents [batch, frames, inputs]."""
    ticks = x.shape[1] * exposure
    logits = np.zeros((x.shape[0], readout.shape[1]), w_in.dtype)
    scratch = np.empty((3, ticks, w_in.shape[1]), w_in.dtype)
    for n in range(x.shape[0]):
        drive = scratch[0]
        drive[:] = 0
        if x.itemsize == 1:
            add_spikes(x[n], exposure, w_in, drive)
            hold = 1
        else:
            add_currents(x[n], w_in, drive)
            hold = exposure
        run(drive, hold, w_rec, readout, constants, logits[n], scratch[1], scratch[2])
    return logits


@njit(cache=True, fastmath=FAST)
def project_spikes(ticks: Integers, exposure: int, w_in: Floats) -> Floats:
    """The drive [batch, ticks, neurons] of a batch of spike inputs."""
    drive = np.zeros((ticks.shape[0], ticks.shape[1] * exposure, w_in.shape[1]), w_in.dtype)
    for n in range(ticks.shape[0]):
        add_spikes(ticks[n], exposure, w_in, drive[n])
    return drive


@njit(cache=True, fastmath=FAST)
def record(
    drive: Floats, hold: int, w_rec: Floats, readout: Floats, constants: Floats
) -> tuple[Floats, Floats, Floats]:
    """Logits, margins and spikes of a batch: what the backward pass and a raster need."""
    logits = np.zeros((drive.shape[0], readout.shape[1]), drive.dtype)
    margins = np.empty((drive.shape[0], drive.shape[1] * hold, drive.shape[2]), drive.dtype)
    spikes = np.empty_like(margins)
    for n in range(drive.shape[0]):
        run(drive[n], hold, w_rec, readout, constants, logits[n], margins[n], spikes[n])
    return logits, margins, spikes
