"""The same network in other libraries. Each builder gives a function of one batch, and how to prepare its input.

snnTorch and SpikingJelly have no adaptive threshold, so it is added by hand. Norse has its own LSNN equations.
"""

import functools
import math

import jax
import jax.numpy as jnp
import norse.torch.functional.lsnn as norse_lsnn
import snntorch
import torch
from spikingjelly.activation_based import neuron as jelly_neuron

RATE = 1e-5  # small, so that every taker's network stays about as active while it is timed


def constants(parameters):
    alpha, rho, beta = (
        math.exp(-1 / tau) for tau in (parameters.tau_membrane, parameters.tau_adaptation, parameters.tau_output)
    )
    return alpha, rho, beta, parameters.threshold_coefficient / (1 - alpha), parameters.adaptation_step


class TorchPeer(torch.nn.Module):
    def __init__(self, network):
        super().__init__()
        self.alpha, self.rho, self.beta, self.v_th, self.xi = constants(network.parameters)
        self.hold = network.parameters.exposure_ticks if network.parameters.input == "currents" else 1
        for name, weights in network.weights().items():
            self.register_parameter(name, torch.nn.Parameter(torch.from_numpy(weights)))

    def forward(self, x):
        """`x` is [ticks, batch, inputs] for spikes, and [frames, batch, inputs] for currents, each projected once."""
        drive = x @ self.w_in
        v = a = z = torch.zeros_like(drive[0])
        y = total = count = 0
        for tick in range(len(drive) * self.hold):
            a = self.rho * a + z
            z, v = self.step(drive[tick // self.hold] + z @ self.w_rec, v, a)
            y = self.beta * y + z @ self.w_out + self.bias
            total, count = total + y, count + z
        return self.outputs(total, count, tick + 1)

    def outputs(self, total, count, ticks):
        return (total / ticks, count / ticks) if self.training else total / ticks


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
        y = total = count = 0
        for tick in range(len(drive) * self.hold):
            z, state = norse_lsnn.lsnn_feed_forward_step(drive[tick // self.hold] + z @ self.w_rec, state)
            y = self.beta * y + z @ self.w_out + self.bias
            total, count = total + y, count + z
        return self.outputs(total, count, tick + 1)


def libraries(full):
    """Compiling takes minutes, so the quick run has one; in full runs they are within a few percent."""
    torch.set_num_threads(1)
    for library in (SnnTorch, SpikingJelly, Norse) if full else (Norse,):
        torch.compiler.reset()
        yield library


def torch_inference(network, full):
    torch.set_grad_enabled(False)
    for library in libraries(full):
        options = {"freezing": True, "cpp_wrapper": True}
        compiled = torch.compile(library(network).eval(), dynamic=False, options=options)
        yield f"{library.__name__}, compiled, frozen, C++ wrapper", compiled, torch.from_numpy


def torch_training(network, labels, full):
    labels = torch.from_numpy(labels)
    for library in libraries(full):
        peer = library(network)
        optimiser = torch.optim.AdamW(peer.parameters(), RATE, fused=True)

        @torch.compile(dynamic=False, options={"cpp_wrapper": True})
        def loss(x, peer=peer):
            logits, rates = peer(x)
            return torch.nn.functional.cross_entropy(logits, labels) + 0.5 * (rates.mean(0) - 0.01).square().sum()

        def step(x, loss=loss, optimiser=optimiser):
            optimiser.zero_grad()
            loss(x).backward()
            optimiser.step()

        yield f"{library.__name__}, compiled, C++ wrapper", step, torch.from_numpy


def jax_network(network, unroll):
    """Exactly our equations, so the outputs can be compared."""
    alpha, rho, beta, v_th, xi = constants(network.parameters)
    hold = network.parameters.exposure_ticks if network.parameters.input == "currents" else 1

    @jax.custom_jvp
    def spike(margin):
        return (margin >= 0).astype(margin.dtype)

    spike.defjvps(lambda change, _, margin: change * 0.3 / v_th * jnp.maximum(0, 1 - abs(margin) / v_th))

    def run(w, x):
        def tick(state, current):
            v, a, z, y, total, count = state
            v, a = alpha * v + z @ w["w_rec"] + current - v_th * z, rho * a + z
            z = spike(v - v_th - xi * a) * jax.lax.stop_gradient(1 - z)  # a refractory count of 2
            y = beta * y + z @ w["w_out"] + w["bias"]
            return (v, a, z, y, total + y, count + z), None

        def frame(state, current):
            return jax.lax.scan(lambda state, _: tick(state, current), state, length=hold, unroll=unroll)

        neurons, outputs = jnp.zeros((x.shape[1], network.neurons)), jnp.zeros((x.shape[1], 2))
        start = neurons, neurons, neurons, outputs, outputs, neurons
        *_, total, count = jax.lax.scan(frame, start, x @ w["w_in"], unroll=unroll and hold == 1)[0]
        return total / (len(x) * hold), count / (len(x) * hold)

    return run, {name: jnp.asarray(weights) for name, weights in network.weights().items()}


def jax_inference(network, full):
    for unroll in (False, True):
        run, weights = jax_network(network, unroll)
        compiled = jax.jit(lambda x, run=run, weights=weights: run(weights, x)[0])
        yield (
            f"JAX, jit{', unrolled' * unroll}",
            lambda x, compiled=compiled: compiled(x).block_until_ready(),
            jnp.asarray,
        )


def jax_training(network, labels, full):
    for unroll in (False, True):
        run, weights = jax_network(network, unroll)

        def loss(w, x, run=run):
            logits, rates = run(w, x)
            entropy = -jax.nn.log_softmax(logits)[jnp.arange(len(labels)), labels].mean()
            return entropy + 0.5 * jnp.square(rates.mean(0) - 0.01).sum()

        @functools.partial(jax.jit, donate_argnums=0)
        def update(state, x, loss=loss):
            w, mean, square, steps = state
            gradient, steps = jax.grad(loss)(w, x), steps + 1
            mean = jax.tree.map(lambda m, g: 0.9 * m + 0.1 * g, mean, gradient)
            square = jax.tree.map(lambda s, g: 0.999 * s + 0.001 * g * g, square, gradient)

            def adamw(w, m, s):
                return w * (1 - 0.05 * RATE) - RATE * m / (1 - 0.9**steps) / (jnp.sqrt(s / (1 - 0.999**steps)) + 1e-8)

            return jax.tree.map(adamw, w, mean, square), mean, square, steps

        held = [(weights, *(jax.tree.map(jnp.zeros_like, weights) for _ in range(2)), jnp.float32(0))]

        def step(x, held=held, update=update):
            held[0] = update(held[0], x)
            held[0][-1].block_until_ready()

        yield f"JAX, jit{', unrolled' * unroll}", step, jnp.asarray
