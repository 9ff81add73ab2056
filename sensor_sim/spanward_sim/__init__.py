"""Simulated bridges and their MEMS nodes, and a player that publishes any traces as if live."""
