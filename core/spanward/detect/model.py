"""Everything that a verdict depends on, and the verdict itself."""

import hashlib
from dataclasses import dataclass
from functools import cached_property
from typing import Annotated

import msgspec
import numpy as np

from spanward.arrays import Array, Floats
from spanward.detect.features import Features, flat_spectrum
from spanward.detect.signature import Signatures, log_profile
from spanward.detect.windows import Trigger, Window
from spanward.snn import LSNN, LSNNParameters, currents, rank_order
from spanward.wire.messages import Doubt, Verdict

WEATHER_MARGIN_K = 5.0


class EvidenceRule(msgspec.Struct, frozen=True):
    """A window adds (score - reference) / limit to the evidence, which raises an alarm at 1."""

    reference: Annotated[float, msgspec.Meta(ge=0, le=1)]
    limit: Annotated[float, msgspec.Meta(ge=1, le=1e9)]


class Period(msgspec.Struct, frozen=True):
    start_ns: int
    end_ns: int
    windows: int


class Provenance(msgspec.Struct, frozen=True):
    preset: str
    seed: int
    nodes: tuple[str, ...]
    healthy: Period
    damaged: Period
    held_out_windows: int
    held_out_mcc: float


class Description(msgspec.Struct, frozen=True):
    trigger: Trigger
    features: Features
    network: LSNNParameters
    evidence: EvidenceRule | None  # None: the model could not tell its own held-out examples apart
    least_likeness: float
    temperatures_c: tuple[float, float] | None
    provenance: Provenance


def encode(coefficients: Floats, parameters: LSNNParameters) -> Array:
    """Network input [..., frames, inputs] from coefficients [..., frames, groups, points]."""
    if parameters.input == "spikes":
        encoded: Array = rank_order(coefficients, parameters.exposure_ticks)
    else:
        encoded = currents(coefficients).astype(np.float32)
    return encoded.reshape(*encoded.shape[:-2], -1)


def damage_scores(logits: Floats) -> Floats:
    """The softmax's share for "damaged", the second output."""
    return 0.5 + 0.5 * np.tanh(0.5 * (logits[:, 1] - logits[:, 0]).astype(np.float64))


@dataclass(frozen=True, eq=False)
class Model:
    description: Description
    network: LSNN
    signatures: Signatures

    def __post_init__(self) -> None:
        _, groups, points = self.description.features.shape(self.description.trigger.window_s)
        if (self.network.inputs, self.network.outputs) != (groups * points, 2):
            raise ValueError("the network does not fit the features")

    def tensors(self) -> dict[str, Floats]:
        return self.network.weights() | {"signatures": self.signatures.patterns}

    @cached_property
    def id(self) -> str:
        """Follows from the content, so two models with one id give the same verdicts."""
        digest = hashlib.sha256(msgspec.json.encode(self.description))
        for _, tensor in sorted(self.tensors().items()):
            digest.update(tensor.tobytes())
        return digest.hexdigest()[:12]

    def network_input(self, window: Window) -> Array:
        """[1, frames, inputs]"""
        return self._input(window, flat_spectrum(window, self.description.trigger.window_s))

    def judge(self, window: Window) -> Verdict:
        spectrum = flat_spectrum(window, self.description.trigger.window_s)
        score = round(float(damage_scores(self.network.infer(self._input(window, spectrum)))[0]), 6)
        doubt = self._doubt(window, spectrum)
        rule = self.description.evidence
        weight = (score - rule.reference) / rule.limit if rule and doubt is None else 0.0
        return Verdict(self.id, score, weight, doubt)

    def _input(self, window: Window, spectrum: Floats) -> Array:
        features, window_s = self.description.features, self.description.trigger.window_s
        return encode(features.coefficients(window, spectrum, window_s)[np.newaxis], self.description.network)

    def _doubt(self, window: Window, spectrum: Floats) -> Doubt | None:
        described = self.description
        if described.evidence is None:
            return "weak model"
        if window.clipped:
            return "clipped"
        if described.features.high_hz > window.rate_hz / 2:
            return "rate"
        if described.temperatures_c and window.temperature_c is not None:
            coldest_c, warmest_c = described.temperatures_c
            # Asphalt stiffens sharply as it freezes, so no margin reaches across zero.
            lowest_c = max(coldest_c - WEATHER_MARGIN_K, 0) if coldest_c > 0 else coldest_c - WEATHER_MARGIN_K
            if not lowest_c <= window.temperature_c <= warmest_c + WEATHER_MARGIN_K:
                return "weather"
        likeness = self.signatures.likeness(log_profile(spectrum, described.trigger.window_s))
        return "unfamiliar" if likeness < described.least_likeness else None
