"""The LSNN as a torch module, and its loss."""

from typing import Any

import torch
from torch import Tensor, nn

from spanward.arrays import Array
from spanward.snn import kernels
from spanward.snn.learn import backward
from spanward.snn.network import LSNN
from spanward.snn.parameters import LSNNParameters


def _array(tensor: Tensor) -> Array:
    return tensor.detach().contiguous().numpy()


class _ProjectSpikes(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, w_in: Tensor, ticks: Tensor, exposure: int) -> Tensor:
        ctx.input = _array(ticks), exposure
        return torch.from_numpy(kernels.project_spikes(_array(ticks), exposure, _array(w_in)))

    @staticmethod
    def backward(ctx: Any, d_drive: Tensor) -> tuple[Tensor | None, ...]:
        return torch.from_numpy(backward.onto_spike_weights(_array(d_drive), *ctx.input)), None, None


class _Recur(torch.autograd.Function):
    @staticmethod
    def forward(
        ctx: Any, drive: Tensor, w_rec: Tensor, readout: Tensor, constants: Array, hold: int
    ) -> tuple[Tensor, Tensor]:
        network = hold, _array(w_rec), _array(readout), constants.astype(_array(drive).dtype)
        logits, margins, spikes = kernels.record(_array(drive), *network)
        ctx.recorded = margins, spikes, *network
        return torch.from_numpy(logits), torch.from_numpy(spikes.sum(axis=1))

    @staticmethod
    def backward(ctx: Any, d_logits: Tensor, d_counts: Tensor) -> tuple[Tensor | None, ...]:
        gradients = backward.through_time(_array(d_logits), _array(d_counts), *ctx.recorded)
        return *map(torch.from_numpy, gradients), None, None


class LSNNModule(nn.Module):
    """Takes the input of `LSNN` as a tensor; gives logits and each neuron's spikes per tick."""

    def __init__(self, settings: LSNNParameters, inputs: int, neurons: int, outputs: int) -> None:
        super().__init__()
        self.settings = settings
        self.w_in = nn.Parameter(torch.randn(inputs, neurons) / inputs**0.5)
        self.w_rec = nn.Parameter((torch.randn(neurons, neurons) / neurons**0.5).fill_diagonal_(0))
        self.w_out = nn.Parameter(torch.randn(neurons, outputs) / neurons**0.5)
        self.bias = nn.Parameter(torch.zeros(outputs))

    def forward(self, x: Tensor) -> tuple[Tensor, Tensor]:
        if x.ndim != 3 or x.shape[2] != len(self.w_in):
            raise ValueError(f"input must have shape [batch, frames, {len(self.w_in)}], not {list(x.shape)}")
        exposure = self.settings.exposure_ticks
        if self.settings.input == "currents":
            drive, hold = x @ self.w_in, exposure
        elif x.dtype == torch.uint8:
            drive, hold = _ProjectSpikes.apply(self.w_in, x, exposure), 1  # type: ignore[no-untyped-call]
        else:
            raise ValueError(f"spike input is uint8 ticks, as `rank_order` gives, not {x.dtype}")
        w_rec = self.w_rec - self.w_rec.diag().diag()  # so that the diagonal gets no gradient
        readout = torch.vstack([self.w_out, self.bias])
        logits, counts = _Recur.apply(drive, w_rec, readout, self.settings.constants(), hold)  # type: ignore[no-untyped-call]
        return logits, counts / (x.shape[1] * exposure)

    def network(self) -> LSNN:
        """A copy that runs without torch."""
        return LSNN(self.settings, **{name: _array(weights) for name, weights in self.named_parameters()})


def loss(logits: Tensor, rates: Tensor, labels: Tensor, rate_weight: float = 1.0, target_rate: float = 0.01) -> Tensor:
    """Equations 4.9 and 4.10: cross-entropy, plus a pull of each neuron's mean rate towards `target_rate`."""
    rate_loss = 0.5 * (rates.mean(dim=0) - target_rate).square().sum()
    return nn.functional.cross_entropy(logits, labels) + rate_weight * rate_loss
