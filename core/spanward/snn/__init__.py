"""Spiking networks and their encoders. Nothing here knows of bridges, and only `learn` needs torch."""

from spanward.snn.encoders import currents, rank_order
from spanward.snn.network import LSNN, Activity
from spanward.snn.parameters import LSNNParameters

__all__ = ["LSNN", "Activity", "LSNNParameters", "currents", "rank_order"]
