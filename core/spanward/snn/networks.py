"""Any trained network, from its parameters and its weights."""

from collections.abc import Mapping

from spanward.arrays import Floats
from spanward.snn.feed_forward import FeedForward
from spanward.snn.lsnn import LSNN, BidirectionalLSNN
from spanward.snn.parameters import FeedForwardParameters, Parameters

Network = LSNN | BidirectionalLSNN | FeedForward


def network_of(parameters: Parameters, weights: Mapping[str, Floats]) -> Network:
    if isinstance(parameters, FeedForwardParameters):
        return FeedForward(parameters, **weights)
    return BidirectionalLSNN(parameters, **weights) if parameters.bidirectional else LSNN(parameters, **weights)
