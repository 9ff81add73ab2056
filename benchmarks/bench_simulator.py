"""A day of a five-node, three-axis bridge: in memory, and through the command to Parquet."""

import subprocess
import sys
import tempfile
import time
from pathlib import Path

from bridges import YEAR_START_NS
from cases import at_most
from spanward_sim.scenario import Bridge, Scenario
from spanward_sim.simulation import Simulation


def measure(full):
    list(Simulation(Scenario(duration_h=0.1), Bridge(), YEAR_START_NS))  # compiles
    began_s = time.perf_counter()
    for _ in Simulation(Scenario(duration_h=24), Bridge(), YEAR_START_NS):
        pass
    simulated_s = time.perf_counter()
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "day.toml").write_text("sim.duration_h = 24")
        command = [sys.executable, "-m", "spanward_cli", "sim", "--config", "day.toml", "--out", "."]
        subprocess.run(command, cwd=folder, check=True, stdout=sys.stderr)
        written_s = time.perf_counter()
    return {
        "cases": [
            at_most("a day in memory", simulated_s - began_s, 10, "s"),
            at_most("a day to Parquet", written_s - simulated_s, 10, "s"),
        ]
    }
