"""The networks' equations written plainly in torch: dense, in float64, and differentiated by autograd."""

import math

import torch

SURROGATES = {
    "triangle": lambda u: 0.3 * (1 - u.abs()).clamp(min=0),
    "superspike": lambda u: (1 + 5 * u.abs()) ** -2,
    "rectangle": lambda u, a=1: (u.abs() < a / 2).double() / a,
    "polynomial": lambda u, a=4: (a**0.5 / 2 - a / 4 * u.abs()) * (u.abs() < 2 / a**0.5),
    "sigmoid": lambda u, a=0.25: torch.sigmoid(u / a) * torch.sigmoid(-u / a) / a,
    "gaussian": lambda u, a=0.25: torch.exp(-(u**2) / (2 * a)) / math.sqrt(2 * math.pi * a),
}


class Spike(torch.autograd.Function):
    @staticmethod
    def forward(ctx, margin, v_th, surrogate):
        ctx.slope = SURROGATES[surrogate](margin / v_th) / v_th
        return (margin >= 0).double()

    @staticmethod
    def backward(ctx, gradient):
        return gradient * ctx.slope, None, None


def lsnn(module, x, detached=(), through=None):
    """Equations 4.4 to 4.8. `detached` names where spikes pass no gradient, and `through` where errors return."""
    p, neurons = module.settings, len(module.w_rec)
    alpha, rho, beta = (math.exp(-1 / tau) for tau in (p.tau_membrane, p.tau_adaptation, p.tau_output))
    v_th = p.threshold_coefficient / (1 - alpha)
    xi = p.adaptation_step * (torch.arange(neurons) < round(p.adaptive_share * neurons)).double()
    w_rec = module.w_rec * (1 - torch.eye(neurons))
    v = a = z = blocked = torch.zeros(len(x), neurons, dtype=torch.float64)
    y, ys, zs = 0, [], []
    for frame in range(x.shape[1]):
        for tick in range(1, p.exposure_ticks + 1):
            now = (x[:, frame] == tick).double() if p.input == "spikes" else x[:, frame]
            seen = {part: z.detach() if part in detached else z for part in ("recurrence", "reset", "adaptation")}
            v = alpha * v + seen["recurrence"] @ w_rec + now @ module.w_in - v_th * seen["reset"]
            a = rho * a + seen["adaptation"]
            z = Spike.apply(v - (v_th + xi * a), v_th, module.neurons.surrogate) * (blocked <= 0)
            blocked = torch.where(z > 0, p.refractory_ticks, blocked) - 1
            out = (
                z @ module.w_out if through is None else z.detach() @ module.w_out + (z - z.detach()) @ through.detach()
            )
            y = beta * y + out + module.bias
            ys.append(y)
            zs.append(z)
    logits, spikes = torch.stack(ys).mean(0), torch.stack(zs, 1)
    if module.back is None:
        return logits, spikes
    more_logits, more_spikes = lsnn(module.back, x.flip(1), detached)
    return logits + more_logits, torch.cat([spikes, more_spikes], 2)


def feed_forward(module, x):
    """The Ariadna study's neurons and readouts, tick by tick. Normalisation is by the batch, as in training."""
    p, trains = module.settings, []
    ticks = range(1, p.exposure_ticks + 1)
    given = [(x[:, f] == t).double() if p.input == "spikes" else x[:, f] for f in range(x.shape[1]) for t in ticks]
    for number, (w, norm, bias, gain) in enumerate(
        zip(module.weights, module.norms, module.biases, module.gains, strict=True)
    ):
        i = v = fired = 0
        inputs, given = given, []
        for t, now in enumerate(inputs):
            if module.encodes and number == 0:
                drive = torch.conv1d(now[:, None], w.T[:, None], padding="same").transpose(1, 2).flatten(1)
            else:
                drive = now @ w
            if hasattr(norm, "gamma"):
                drive = norm.gamma[t] * (drive - drive.mean(0)) / (drive.var(0, unbiased=False) + 1e-2).sqrt()
            drive = gain * (drive + bias)
            if p.coding == "latency":
                i = i + drive
                v = v + i
            elif number < len(module.weights) - 1:
                i = i - i / p.tau_synapse + drive * p.tau_membrane
                v = v + (i - v) / p.tau_membrane
            else:
                v = math.exp(-1 / p.tau_output) * v + drive
                continue
            z = Spike.apply(v - 1, 1, module.neurons.surrogate) * (1 - fired)
            v, fired = v - z, (fired + z).detach() if p.coding == "latency" else 0
            given.append(z)
        trains += [torch.stack(given, 1)] if given else []
    waited = (1 - trains[-1].cumsum(1)).sum(1)  # the readout integrates time until the spike
    return 10 * (1 - waited / len(inputs)) if p.coding == "latency" else v, torch.cat(trains, 2)
