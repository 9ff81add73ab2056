"""Operational modal analysis: covariance-driven stochastic subspace identification, with automatic selection."""

from spanward.dsp.modal.identify import Identification, Mode, identify

__all__ = ["Identification", "Mode", "identify"]
