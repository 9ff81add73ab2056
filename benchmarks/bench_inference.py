"""One inference at batch 1 through `LSNN.infer`, against spiking libraries. Every input is ready-made for its taker."""

import os
import time

os.environ["XLA_FLAGS"] = "--xla_cpu_multi_thread_eigen=false intra_op_parallelism_threads=1"
os.environ["JAX_CPU_ENABLE_ASYNC_DISPATCH"] = "0"  # quicker for calls this small

import numpy as np
import torch

from cases import against_peer
from spanward.snn import LSNNParameters, rank_order
from spanward.snn.learn import LSNNModule
from spiking_peers import jax_peers, torch_peers

INPUTS = 512  # all different, so that no branch predictor learns them


def microseconds(call, inputs):
    """The median of nine rounds, after one to warm up."""
    rounds = []
    for _ in range(10):
        began_s = time.perf_counter()
        for x in inputs:
            call(x)
        rounds.append((time.perf_counter() - began_s) / len(inputs) * 1e6)
    return float(np.median(rounds[1:]))


def measure(full):
    torch.manual_seed(0)
    random = np.random.default_rng(0)
    cases, timings, spikes = [], {}, {}
    for net, kind, size in (("E", "spikes", 150), ("C", "currents", 50)):
        network = LSNNModule(LSNNParameters(kind, 5), size, 20, 2).network()
        coefficients = random.random((INPUTS, 1, 1, size), np.float32)
        if kind == "spikes":
            ours = rank_order(coefficients**3.6, 5)  # about 56 spikes
            dense = (ours == np.arange(1, 6)[:, None, None]).astype(np.float32)
        else:
            ours = dense = coefficients
        spikes[net] = {
            "inputs": np.count_nonzero(ours) / INPUTS,
            "recurrent": network.activity(ours[:, 0]).spikes.sum() / INPUTS,
        }
        for family, peers, target in (("torch", torch_peers, 30), ("JAX", jax_peers, 3)):
            times = {}
            for name, call, prepare in peers(network):
                times[name] = microseconds(call, [prepare(x) for x in dense])
                print(f"{net}: {name}: {times[name]:.1f} µs")
                if family == "JAX":
                    theirs = np.vstack([call(prepare(x)) for x in dense])
                    assert np.isclose(theirs, network.infer(ours[:, 0]), atol=1e-4).mean() > 0.99
            best = min(times, key=times.get)
            cases.append(
                against_peer(
                    f"{net} x1 against {family}",
                    microseconds(network.infer, list(ours)),
                    times[best],
                    best,
                    target,
                    "µs",
                )
            )
            timings |= {f"{net}: {name}": value for name, value in times.items()}
    return {"cases": cases, "peers_us": timings, "active_per_inference": spikes}
