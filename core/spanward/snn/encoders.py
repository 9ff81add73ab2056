"""From coefficients to network input. Both encoders scale each run along the last axis on its own."""

import numpy as np

from spanward.arrays import Floats, Integers


def currents(coefficients: Floats) -> Floats:
    """Scale to 0..1. A flat input carries no information and gives zeros."""
    above_least = coefficients - coefficients.min(axis=-1, keepdims=True)
    span = above_least.max(axis=-1, keepdims=True)
    return above_least / np.where(span > 0, span, 1)


def rank_order(coefficients: Floats, ticks: int) -> Integers:
    """Algorithm 1 of the thesis: the tick (from 1) at which each input fires, or 0 for never.

    The largest coefficient fires first. Halves round to even, as C's `rint` does.
    """
    # The floor keeps the smallest coefficient from dividing by zero; it lies past the last tick.
    tick = np.rint(1 / np.maximum(currents(coefficients), 1 / (ticks + 1)))
    return np.where(tick <= ticks, tick, 0).astype(np.uint8)
