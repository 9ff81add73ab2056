"""The cloud daemon's CPU time, with InfluxDB's own apart. live.py describes the run."""

import numpy as np

from bench_gateway import daemon_cases, summary
from cases import at_most
from live import growth, measured


def measure(full):
    found = measured(full)
    cases = daemon_cases(found, "cloud", full)
    if full:
        slower = growth(list(found["sites"].values())[-1]["vitals"], "query_ms", np.median)
        cases.append(at_most("growth of the console's query time in half an hour", slower, 1.25, "×"))
    return {"cases": cases, **summary(found)}
