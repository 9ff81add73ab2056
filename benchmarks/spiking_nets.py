"""The three networks that are timed, their inputs, and the stopwatch."""

import os
import time

os.environ["XLA_FLAGS"] = "--xla_cpu_multi_thread_eigen=false intra_op_parallelism_threads=1"
os.environ["JAX_CPU_ENABLE_ASYNC_DISPATCH"] = "0"  # quicker for calls this small

import numpy as np
import torch

from spanward.snn import LSNNParameters, rank_order
from spanward.snn.learn import LSNNModule

os.sched_setaffinity(0, {max(os.sched_getaffinity(0))})  # XLA starts a pool of threads whatever it is told

NETS = {"E": ("spikes", 150, 20, 1), "C": ("currents", 50, 20, 1), "L": ("currents", 500, 128, 10)}


def module_and_inputs(net, batch):
    """The module, batches for it, and the same as the dense arrays that peers take.

    The batches differ, so that no branch predictor learns them.
    """
    kind, inputs, neurons, frames = NETS[net]
    torch.manual_seed(0)
    module = LSNNModule(LSNNParameters(kind, 5), inputs, neurons, 2)
    count = max(4, (512 if net == "L" else 4096) // max(batch, 8))
    values = np.random.default_rng(0).random((count, batch, frames, inputs), np.float32)
    if kind == "currents":
        return module, list(values), [np.ascontiguousarray(x.swapaxes(0, 1)) for x in values]
    ticks = rank_order(values**3.6, 5)  # about 56 spikes
    return module, list(ticks), [(x[:, 0] == np.arange(1, 6)[:, None, None]).astype(np.float32) for x in ticks]


def microseconds(call, inputs):
    """The median of nine rounds, after two to warm up."""
    rounds = []
    for _ in range(11):
        began_s = time.perf_counter()
        for x in inputs:
            call(x)
        rounds.append((time.perf_counter() - began_s) / len(inputs) * 1e6)
    return float(np.median(rounds[2:]))
