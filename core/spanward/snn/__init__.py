"""Spiking networks, their encoders and their cost. Nothing here knows of bridges, and only `learn` needs torch."""

from spanward.snn.cost import Cost, quantise
from spanward.snn.encoders import currents, lif, rank_order, send_on_delta, time_to_first_spike
from spanward.snn.feed_forward import FeedForward
from spanward.snn.lsnn import LSNN, Activity, BidirectionalLSNN
from spanward.snn.networks import Network, network_of
from spanward.snn.parameters import FeedForwardParameters, LSNNParameters, Parameters

__all__ = [
    "LSNN", "Activity", "BidirectionalLSNN", "Cost", "FeedForward", "FeedForwardParameters", "LSNNParameters",
    "Network", "Parameters", "currents", "lif", "network_of", "quantise", "rank_order", "send_on_delta",
    "time_to_first_spike",
]  # fmt: skip
