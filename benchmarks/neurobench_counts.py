"""Our counts of synaptic operations beside NeuroBench's, which it takes from hooks on torch's own layers."""

import numpy as np
import torch
from neurobench.metrics.workload import SynapticOperations
from neurobench.models import TorchModel

from spanward.snn import FeedForwardParameters, LSNNParameters, rank_order
from spanward.snn.learn import FeedForwardModule, LSNNModule, references, seeded


def counted(module, run, batch):
    """Effective multiply-accumulates and accumulates, and dense operations."""
    model = TorchModel(module)
    model.register_hooks()
    with torch.no_grad():
        run()
    counts = SynapticOperations()(model, None, (torch.zeros(batch),))
    return counts["Effective_MACs"], counts["Effective_ACs"], counts["Dense"]


def through_linear_layers(pairs):
    """Each pair is weights and what they are given, [batch, ticks, senders]."""
    layers = torch.nn.ModuleList(torch.nn.Linear(*weights.shape, bias=False) for weights, _ in pairs)

    def run():
        for layer, (weights, given) in zip(layers, pairs, strict=True):
            layer.weight.copy_(torch.from_numpy(weights.T))
            for tick in torch.from_numpy(given.astype(np.float32)).unbind(1):
                layer(tick)

    return counted(layers, run, len(pairs[0][1]))[:2]


def counts():
    """By network: ours, and NeuroBench's."""
    values = 0.1 + np.random.default_rng(0).random((16, 3, 40), np.float32)
    ticks = rank_order(values, 5)
    train = (ticks[:, :, None] == np.arange(1, 6)[:, None]).reshape(16, 15, 40)
    found = {}
    for kind, x, dense in (("spikes", ticks, train), ("currents", values, values)):
        network = seeded(0, lambda kind=kind: LSNNModule(LSNNParameters(kind, 5), 40, 20, 2)).network()
        w, z, cost = network.weights(), network.activity(x).spikes, network.cost(x)
        theirs = through_linear_layers([(w["w_in"], dense), (w["w_rec"], z[:, :-1]), (w["w_out"], z)])
        found[f"LSNN, {kind}"] = (cost.synaptic_macs, cost.synaptic_acs), theirs
    for coding in ("latency", "rate"):
        settings = FeedForwardParameters("spikes", 5, coding)
        network = seeded(0, lambda settings=settings: FeedForwardModule(settings, 40, [20], 2, 3)).network()
        w, z, cost = network.weights(), network.activity(ticks).spikes[..., :20], network.cost(ticks)
        found[coding] = (cost.synaptic_macs, cost.synaptic_acs), through_linear_layers([(w["w0"], train), (w["w1"], z)])
    x = torch.from_numpy(values)
    logistic = references.Logistic(3, 40, 2)
    found["logistic"] = logistic.cost(3).synaptic_macs, counted(logistic, lambda: logistic(x), 16)[0]
    tcn = references.TCN(3, 40, 8, 2)
    for layer in tcn.layers:  # so that no activation is zero, which NeuroBench would pass over
        torch.nn.init.constant_(layer.bias, 99)
    found["TCN"] = tcn.cost(3).synaptic_macs, counted(tcn, lambda: tcn(x), 16)[0]
    lstm = references.LSTM(40, 8, 2)
    cells = torch.nn.ModuleList([torch.nn.LSTMCell(40, 8), lstm.out])

    def unrolled():
        state = torch.ones(16, 8), torch.ones(16, 8)
        for step in x.unbind(1):
            state = cells[0](step, state)
        cells[1](state[0])

    cost = lstm.cost(3)
    found["LSTM"] = cost.synaptic_macs + cost.update_macs, counted(cells, unrolled, 16)[0]
    return found
