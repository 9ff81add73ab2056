"""Training with torch, on the same kernels that run inference."""

from spanward.snn.learn.fitting import Schedule, fit, logits_of, seeded
from spanward.snn.learn.layers import Neurons, NormThroughTime
from spanward.snn.learn.learners import Objective, learner_for
from spanward.snn.learn.modules import FeedForwardModule, LSNNModule, loss
from spanward.snn.learn.streaming import EpropStream

__all__ = [
    "EpropStream", "FeedForwardModule", "LSNNModule", "Neurons", "NormThroughTime", "Objective", "Schedule", "fit",
    "learner_for", "logits_of", "loss", "seeded",
]  # fmt: skip
