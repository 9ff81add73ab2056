"""Training with torch, on the same kernels that run inference."""

from spanward.snn.learn.module import LSNNModule, loss

__all__ = ["LSNNModule", "loss"]
