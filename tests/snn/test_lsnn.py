"""The kernels against values worked by hand, and against the equations written plainly in torch."""

import math

import numpy as np
import pytest
import torch

from spanward.snn import LSNN, LSNNParameters, currents, rank_order
from spanward.snn.learn import LSNNModule, loss

HALVING = 1 / math.log(2)  # the time constant that halves a value each tick


def test_two_neurons_by_hand():
    # alpha = rho = beta = 1/2, v_th = 1, xi = 1/2. Neuron 0 gets 1.25 each tick; neuron 1 only neuron 0's spikes.
    #   tick  v0     A0     z0               v1     A1   z1  y = y/2 + z0 + 10 z1 + 0.5
    #   1     1.25   1      1                0      1    0   1.5
    #   2     0.875  1.5    0                1.125  1    1   11.25
    #   3     1.6875 1.25   1               -0.4375 1.5  0   7.125
    #   4     1.0938 1.625  0                0.9063 1.25 0   4.0625
    parameters = LSNNParameters("currents", 4, HALVING, HALVING, HALVING, 0.5, 0.5, refractory_ticks=0)
    network = LSNN(
        parameters, np.array([[1.25, 0]]), np.array([[0, 1.125], [0, 0]]), np.array([[1.0], [10]]), np.array([0.5])
    )
    x = np.ones((1, 1, 1))
    assert network.activity(x).spikes[0].T.tolist() == [[1, 0, 1, 0], [0, 1, 0, 0]]
    assert network.infer(x)[0, 0] == pytest.approx((1.5 + 11.25 + 7.125 + 4.0625) / 4)


@pytest.mark.parametrize(("count", "spikes"), [(1, [1, 1, 1, 1, 1]), (2, [1, 0, 1, 0, 1]), (3, [1, 0, 0, 1, 0])])
def test_a_refractory_count_of_n_blocks_n_minus_one_ticks(count, spikes):
    parameters = LSNNParameters("currents", 5, refractory_ticks=count)
    network = LSNN(parameters, np.array([[9.0]]), np.zeros((1, 1)), np.ones((1, 1)), np.zeros(1))
    assert network.activity(np.ones((1, 1, 1))).spikes[0, :, 0].tolist() == spikes


class Spike(torch.autograd.Function):
    @staticmethod
    def forward(ctx, margin, v_th):
        ctx.slope = 0.3 / v_th * (1 - margin.abs() / v_th).clamp(min=0)
        return (margin >= 0).double()

    @staticmethod
    def backward(ctx, gradient):
        return gradient * ctx.slope, None


def oracle(module, x):
    """Equations 4.4 to 4.8, dense and in float64."""
    p = module.settings
    alpha, rho, beta = (math.exp(-1 / tau) for tau in (p.tau_membrane, p.tau_adaptation, p.tau_output))
    v_th = p.threshold_coefficient / (1 - alpha)
    w_rec = module.w_rec * (1 - torch.eye(len(module.w_rec)))
    v = a = z = blocked = torch.zeros(len(x), len(w_rec), dtype=torch.float64)
    y, ys, zs = 0, [], []
    for frame in range(x.shape[1]):
        for tick in range(1, p.exposure_ticks + 1):
            now = (x[:, frame] == tick).double() if p.input == "spikes" else x[:, frame]
            v = alpha * v + z @ w_rec + now @ module.w_in - v_th * z
            a = rho * a + z
            z = Spike.apply(v - (v_th + p.adaptation_step * a), v_th) * (blocked <= 0)
            blocked = torch.where(z > 0, p.refractory_ticks, blocked) - 1
            y = beta * y + z @ module.w_out + module.bias
            ys.append(y)
            zs.append(z)
    return torch.stack(ys).mean(0), torch.stack(zs, 1)


@pytest.fixture(params=[("spikes", 1, 5), ("spikes", 3, 10), ("currents", 1, 5), ("currents", 4, 3)])
def case(request):
    kind, frames, ticks = request.param
    torch.manual_seed(0)
    module = LSNNModule(LSNNParameters(kind, ticks), 40, 13, 3).double()
    torch.nn.init.normal_(module.bias)
    coefficients = np.random.default_rng(0).random((32, frames, 40))
    return module, torch.from_numpy(rank_order(coefficients, ticks) if kind == "spikes" else coefficients)


def test_inference_matches_the_plain_equations(case):
    module, x = case
    logits, spikes = (value.detach().numpy() for value in oracle(module, x))
    assert 0.02 < spikes.mean() < 0.5
    np.testing.assert_allclose(module.network().infer(x.numpy()), logits, atol=1e-12)
    np.testing.assert_array_equal(module.network().activity(x.numpy()).spikes, spikes)
    np.testing.assert_allclose(module.float().network().infer(x.numpy()), logits, atol=1e-4)


def test_gradients_match_autograd(case):
    module, x = case
    labels = torch.arange(len(x)) % 3
    inputs = [*module.parameters(), *([x.requires_grad_()] if x.is_floating_point() else [])]
    logits, spikes = oracle(module, x)
    rate_loss = 0.5 * ((spikes.mean((0, 1)) - 0.01) ** 2).sum()
    expected = torch.autograd.grad(torch.nn.functional.cross_entropy(logits, labels) + 7 * rate_loss, inputs)
    actual = torch.autograd.grad(loss(*module(x), labels, rate_weight=7), inputs)
    for ours, theirs in zip(actual, expected, strict=True):
        assert theirs.abs().max() > 1e-4
        np.testing.assert_allclose(ours, theirs, atol=1e-12)


def test_rank_order_is_algorithm_1():
    # Scaled to 1, 0.5, 0.3, 0.19, 0.17 and 0, whose inverses round to 1, 2, 3, 5, 6 and never.
    assert rank_order(np.array([12.0, 7, 5, 3.9, 3.7, 2]), 5).tolist() == [1, 2, 3, 5, 0, 0]


def test_a_flat_input_encodes_as_silence():
    assert not rank_order(np.full(8, 3.0), 5).any()
    assert not currents(np.zeros(8)).any()


@pytest.mark.parametrize(
    ("kind", "x", "complaint"),
    [
        ("spikes", np.zeros((1, 1, 5), np.uint8), "shape"),
        ("spikes", np.zeros((1, 1, 4)), "uint8"),
        ("spikes", np.full((1, 1, 4), 6, np.uint8), "after the end"),
        ("currents", np.full((1, 1, 4), np.nan), "not finite"),
    ],
)
def test_bad_input_is_refused(kind, x, complaint):
    with pytest.raises(ValueError, match=complaint):
        LSNNModule(LSNNParameters(kind), 4, 3, 2).network().infer(x)
