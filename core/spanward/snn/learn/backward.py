"""Backpropagation through time for `spanward.snn.kernels`.

A spike's derivative is e-prop's triangle, (0.3 / v_th) max(0, 1 - |margin| / v_th). It is zero while
refractory, where the margin is -inf. Gradients flow through recurrence, reset and adaptation alike.
"""

import numpy as np
from numba import njit

from spanward.arrays import Floats, Integers
from spanward.snn.kernels import FAST

DAMPENING = 0.3


@njit(cache=True, fastmath=FAST | {"reassoc"})
def through_time(
    d_logits: Floats,
    d_counts: Floats,
    margins: Floats,
    spikes: Floats,
    hold: int,
    w_rec: Floats,
    readout: Floats,
    constants: Floats,
) -> tuple[Floats, Floats, Floats]:
    """Gradients of the drive, `w_rec` and `readout`, given those of the logits and the spike counts."""
    alpha, rho, beta, v_th, xi = constants[0], constants[1], constants[2], constants[3], constants[4]
    batch, ticks, neurons = spikes.shape
    d_drive = np.zeros((batch, ticks // hold, neurons), spikes.dtype)
    d_rec, d_readout = np.zeros_like(w_rec), np.zeros_like(readout)
    for n in range(batch):
        state = np.zeros((3, neurons), spikes.dtype)
        d_v, d_a, d_margin = state[0], state[1], state[2]  # d_v and d_a enter a tick as those of the next
        d_y = np.zeros_like(d_logits[n])
        for t in range(ticks - 1, -1, -1):
            for k in range(len(d_y)):
                d_y[k] = beta * d_y[k] + d_logits[n, k] / ticks
                d_readout[neurons, k] += d_y[k]
            for i in range(neurons):
                if spikes[n, t, i]:
                    for j in range(neurons):
                        d_rec[i, j] += d_v[j]
                    for k in range(len(d_y)):
                        d_readout[i, k] += d_y[k]
                d_margin[i] = 0
                nearness = 1 - abs(margins[n, t, i]) / v_th
                if nearness > 0:
                    d_z = d_counts[n, i] + d_a[i] - v_th * d_v[i]
                    for j in range(neurons):
                        d_z += w_rec[i, j] * d_v[j]
                    for k in range(len(d_y)):
                        d_z += readout[i, k] * d_y[k]
                    d_margin[i] = d_z * nearness * DAMPENING / v_th
            row = np.uint64(t // hold)
            for j in range(neurons):
                d_v[j] = alpha * d_v[j] + d_margin[j]
                d_a[j] = rho * d_a[j] - xi * d_margin[j]
                d_drive[n, row, j] += d_v[j]
    return d_drive, d_rec, d_readout


@njit(cache=True, fastmath=FAST)
def onto_spike_weights(d_drive: Floats, ticks: Integers, exposure: int) -> Floats:
    """The gradient of `w_in`, given that of the drive from `project_spikes`."""
    d_in = np.zeros((ticks.shape[2], d_drive.shape[2]), d_drive.dtype)
    for n in range(ticks.shape[0]):
        for frame in range(ticks.shape[1]):
            for source in range(ticks.shape[2]):
                if ticks[n, frame, source]:
                    row = np.uint64(frame * exposure + ticks[n, frame, source] - 1)
                    for j in range(d_drive.shape[2]):
                        d_in[source, j] += d_drive[n, row, j]
    return d_in
