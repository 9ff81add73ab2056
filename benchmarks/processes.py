"""Whole commands, timed from outside."""

import os
import subprocess
import sys
import tempfile
import time
from typing import NamedTuple

SPANWARD = sys.executable, "-m", "spanward_cli"


class Run(NamedTuple):
    wall_s: float
    cpu_s: float
    peak_mb: float
    output: str


def run(*command, status=0):
    # A child's peak memory starts from its parent's, so a small parent stands between.
    script = "import os, subprocess, sys; _, code, use = os.wait4(subprocess.Popen(sys.argv[2:]).pid, 0); "
    script += "print(code >> 8, use.ru_utime + use.ru_stime, use.ru_maxrss / 1024, file=open(sys.argv[1], 'w'))"
    with tempfile.NamedTemporaryFile("r") as usage:
        began_s = time.perf_counter()
        done = subprocess.run(
            [sys.executable, "-S", "-c", script, usage.name, *map(os.fspath, command)], capture_output=True, text=True
        )
        wall_s = time.perf_counter() - began_s
        code, cpu_s, peak_mb = map(float, usage.read().split())
    assert code == status, done.stderr
    return Run(wall_s, cpu_s, peak_mb, done.stdout)
