"""`LSNN.infer` against spiking libraries, at batches of 1 and 256. Every input is ready-made for its taker."""

from spiking_nets import NETS, microseconds, module_and_inputs  # isort: skip (it sets up the threads)

import itertools

import numpy as np

from cases import against_peer
from spiking_peers import jax_inference, torch_inference


def measure(full):
    cases, timings, spikes = [], {}, {}
    for net, batch in itertools.product(NETS, (1, 256)):
        module, ours, dense = module_and_inputs(net, batch)
        network, label = module.network(), f"{net} x{batch}"
        spikes[net] = network.activity(ours[0]).spikes.sum() / batch
        small = batch == 1 and net != "L"
        for family, peers, target in (("torch", torch_inference, 30), ("JAX", jax_inference, 3)):
            times = {}
            for name, call, prepare in peers(network, full):
                times[name] = microseconds(call, [prepare(x) for x in dense])
                print(f"{label}: {name}: {times[name]:.1f} µs")
                if family == "JAX":  # rounding may move a spike, and in the large net its consequences
                    theirs = np.vstack([call(prepare(x)) for x in dense])
                    assert np.isclose(theirs, network.infer(np.vstack(ours)), atol=1e-3).mean() > 0.95
            best, target = min(times, key=times.get), target if small else 2 if batch == 1 else 1.3
            cases.append(
                against_peer(
                    f"{label} against {family}", microseconds(network.infer, ours), times[best], best, target, "µs"
                )
            )
            timings |= {f"{label}: {name}": value for name, value in times.items()}
    return {"cases": cases, "peers_us": timings, "recurrent_spikes_per_inference": spikes}
