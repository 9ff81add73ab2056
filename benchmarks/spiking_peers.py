"""The same network in other libraries. Each builder gives a function of one sequence, and how to prepare its input.

snnTorch and SpikingJelly have no adaptive threshold, so it is added by hand. Norse has its own LSNN equations.
"""

import itertools

import jax
import jax.numpy as jnp
import norse.torch.functional.lsnn as norse_lsnn
import snntorch
import torch
from spikingjelly.activation_based import neuron as jelly_neuron


class TorchPeer(torch.nn.Module):
    def __init__(self, network):
        super().__init__()
        self.ticks = network.parameters.exposure_ticks
        self.alpha, self.rho, self.beta, self.v_th, self.xi, _ = network.parameters.constants().tolist()
        for name, weights in network.weights().items():
            self.register_buffer(name, torch.from_numpy(weights))

    def forward(self, x):
        """`x` is [ticks, 1, inputs] for spikes, and [1, 1, inputs] for a current that is projected once."""
        drive = x @ self.w_in
        v = a = z = torch.zeros_like(drive[0])
        y = total = 0
        for tick in range(self.ticks):
            a = self.rho * a + z
            z, v = self.step(drive[tick % len(drive)] + z @ self.w_rec, v, a)
            y = self.beta * y + z @ self.w_out + self.bias
            total = total + y
        return total / self.ticks


class SnnTorch(TorchPeer):
    def __init__(self, network):
        super().__init__(network)
        self.cell = snntorch.Leaky(beta=self.alpha, threshold=self.v_th)

    def step(self, current, v, a):
        return self.cell(current - self.xi * a, v)


class SpikingJelly(TorchPeer):
    def __init__(self, network):
        super().__init__(network)
        self.cell = jelly_neuron.LIFNode(1 / (1 - self.alpha), False, self.v_th, v_reset=None)

    def step(self, current, v, a):
        self.cell.v = v
        return self.cell(current - self.xi * a), self.cell.v


class Norse(TorchPeer):
    def forward(self, x):
        drive = x @ self.w_in
        z = torch.zeros_like(drive[0])
        state = norse_lsnn.LSNNFeedForwardState(z, z, z + 1)
        y = total = 0
        for tick in range(self.ticks):
            z, state = norse_lsnn.lsnn_feed_forward_step(drive[tick % len(drive)] + z @ self.w_rec, state)
            y = self.beta * y + z @ self.w_out + self.bias
            total = total + y
        return total / self.ticks


def torch_peers(network):
    torch.set_num_threads(1)
    torch.set_grad_enabled(False)
    settings = {"compiled": {}, "compiled, frozen, C++ wrapper": {"freezing": True, "cpp_wrapper": True}}
    for library, (label, options) in itertools.product((SnnTorch, SpikingJelly, Norse), settings.items()):
        torch.compiler.reset()
        yield (
            f"{library.__name__}, {label}",
            torch.compile(library(network).eval(), dynamic=False, options=options),
            torch.from_numpy,
        )


def jax_peers(network):
    """Exactly our equations, so the outputs can be compared."""
    alpha, rho, beta, v_th, xi, _ = network.parameters.constants().tolist()
    w = {name: jnp.asarray(weights) for name, weights in network.weights().items()}
    ticks = network.parameters.exposure_ticks

    def step(state, current):
        v, a, z, y = state
        v, a = alpha * v + z @ w["w_rec"] + current - v_th * z, rho * a + z
        z = (v >= v_th + xi * a) * (1 - z)  # a refractory count of 2
        y = beta * y + z @ w["w_out"] + w["bias"]
        return (v, a, z, y), y

    for unroll in (1, ticks):

        def run(x, unroll=unroll):
            drive = jnp.broadcast_to(x @ w["w_in"], (ticks, 1, network.neurons))
            zeros = jnp.zeros((1, network.neurons))
            return jax.lax.scan(step, (zeros, zeros, zeros, jnp.zeros((1, 2))), drive, unroll=unroll)[1].mean(0)

        compiled = jax.jit(run)
        yield (f"JAX, jit, unroll {unroll}", lambda x, compiled=compiled: compiled(x).block_until_ready(), jnp.asarray)
