"""Training the network: backpropagation through time, on balanced batches that are drawn afresh each step."""

from collections.abc import Callable

import numpy as np
import torch

from spanward.arrays import Array
from spanward.snn import LSNN, LSNNParameters
from spanward.snn.learn import LSNNModule, loss

STEPS = 2500
_PER_CLASS = 64

# Gives the network's input for so many random windows of one class: 0 is healthy, 1 damaged.
Draw = Callable[[int, int, np.random.Generator], Array]


def fit_network(
    draw: Draw, parameters: LSNNParameters, neurons: int, seed: int, on_progress: Callable[[float], None]
) -> LSNN:
    """A fixed schedule, so that the held-out data chooses nothing and its score can be believed."""
    random = np.random.default_rng(seed)
    torch.set_num_threads(1)  # the tensors are small, and the result should not depend on the machine's cores
    with torch.random.fork_rng():
        torch.manual_seed(seed)
        module = LSNNModule(parameters, draw(0, 1, random).shape[-1], neurons, 2)
    optimiser = torch.optim.AdamW(module.parameters(), weight_decay=0.05, fused=True)
    labels = torch.arange(2).repeat_interleave(_PER_CLASS)
    for step in range(STEPS):
        optimiser.param_groups[0]["lr"] = 0.01 * (1 - step / STEPS)
        inputs = np.concatenate([draw(label, _PER_CLASS, random) for label in (0, 1)])
        optimiser.zero_grad()
        logits, rates = module(torch.from_numpy(inputs))
        loss(logits, rates, labels).backward()  # type: ignore[no-untyped-call]
        optimiser.step()
        on_progress((step + 1) / STEPS)
    return module.network()
