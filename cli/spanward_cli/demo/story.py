"""Commission a simulated bridge, watch it, and damage it. The demo only reports what the console's API says."""

import http.client
import importlib.util
import json
import socket
import sys
import tempfile
import textwrap
import threading
import time
from collections.abc import Callable
from contextlib import closing, suppress
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import Any

from spanward_cli.demo.processes import DemoFailed, Processes
from spanward_cloud.settings import CloudSettings

_HISTORY = timedelta(days=5)
_SPEED = 100
_HEALTHY = timedelta(minutes=70)
_PATIENCE_S = 300

_SITE = """
data_dir = "data"
mqtt = {{port = {broker_port}, version = 3}}
gateway.batch_s = 1
cloud.console_port = {console_port}

[[structures]]
id = "viaduct"
name = "Demo viaduct (simulated)"
model = "viaduct.safetensors"

[sim]
start = {start:%Y-%m-%dT%H:%M:%SZ}
{sim}

[[sim.bridges]]
id = "viaduct"
weather = {{season_k = 0, day_k = 3, lag_h = 2}}  # no frost, whatever the date
{bridge}
"""


class _Interrupted(Exception):
    pass


def run_demo(check: bool, quiet: bool, stop: threading.Event) -> dict[str, Any] | None:
    """Returns the structural alarm, if one came."""
    for needed in ("amqtt", "torch"):
        if importlib.util.find_spec(needed) is None:
            raise ModuleNotFoundError(name=needed)
    with tempfile.TemporaryDirectory(prefix="spanward-demo-") as folder, Processes(Path(folder)) as processes:
        demo = _Demo(Path(folder), processes, stop, quiet)
        try:
            demo.run(check)
        except DemoFailed as failure:
            print(f"The demo failed: {failure}", file=sys.stderr)
        except _Interrupted:
            demo.say("Stopping.")
        return demo.alarm


class _Demo:
    def __init__(self, folder: Path, processes: Processes, stop: threading.Event, quiet: bool) -> None:
        self.alarm: dict[str, Any] | None = None
        self._folder = folder
        self._processes = processes
        self._stop = stop
        self._output = sys.stderr if quiet else sys.stdout
        self._began_s = time.monotonic()
        self._broker_port, self._console_port = _free_port(0), _free_port(CloudSettings().console_port)
        self._status: dict[str, Any] = {"state": None, "alarms": [], "nodes": [], "model": None}

    def run(self, check: bool) -> None:
        processes = self._processes
        # Accelerated time starts in the past, and slows to real time when it reaches the present.
        live_from = datetime.now(UTC).replace(minute=0, second=0, microsecond=0) - timedelta(hours=6)
        site = self._config("site", live_from, "speed = 10")
        processes.start("broker", str(self._broker_port), module="spanward_cli.demo.broker")
        for role in ("cloud", "gateway", "sim"):
            processes.start(role, role, "--config", site)
        self.say("Starting a broker, the cloud, a gateway and five simulated nodes.")
        self._wait(lambda: self._status["state"] is not None)
        self.say(f"Console: http://127.0.0.1:{self._console_port}")

        self.say(f"Simulating {_HISTORY.days} days of healthy history, and commissioning from that alone.")
        schedule = f"duration_h = {_HISTORY.days * 24}\nrecord_min = 10\nevery_min = 120"
        processes.start(
            "history", "sim", "--config", self._config("history", live_from - _HISTORY, schedule), "--out", "history"
        )
        self._wait(lambda: processes.has_finished("history"))
        processes.start("commission", "commission", "history/viaduct", "--out", "viaduct.safetensors")
        self._wait(lambda: processes.has_finished("commission") and self._status["model"])
        print(textwrap.indent(processes.output("commission"), " " * 9), file=self._output, flush=True)

        processes.stop("sim")
        resumed = live_from + timedelta(minutes=1 + 10 * (time.monotonic() - self._began_s) // 60)
        damage = f"damage = [{{position_m = 44, stiffness_loss = 0.25, after_h = {_HEALTHY / timedelta(hours=1)}}}]"
        processes.start("sim", "sim", "--config", self._config("damaged", resumed, f"speed = {_SPEED}", damage))
        damaged_at = resumed + _HEALTHY
        self.say(f"The gateway has the model. Time now runs at {_SPEED} times.")
        self._wait(
            lambda: any((node["heard_ns"] or 0) > damaged_at.timestamp() * 1e9 for node in self._status["nodes"])
        )
        if self._structural_alarm():
            raise DemoFailed("a false alarm, before any damage")
        self.say(
            f"At {damaged_at:%H:%M} UTC, 6 m of the middle span, between n3 and n4, lost a quarter of its stiffness."
        )
        self._wait(self._structural_alarm)
        self.alarm = self._structural_alarm()
        if not check:
            self.say("The demo keeps running. Press Ctrl-C to stop it.")
            self._wait(lambda: False, patience_s=float("inf"))

    def say(self, text: str) -> None:
        print(f"[{time.monotonic() - self._began_s:4.0f} s] {text}", file=self._output, flush=True)

    def _config(self, name: str, start: datetime, sim: str, bridge: str = "") -> str:
        ports = {"broker_port": self._broker_port, "console_port": self._console_port}
        (self._folder / f"{name}.toml").write_text(_SITE.format(start=start, sim=sim, bridge=bridge, **ports))
        return f"{name}.toml"

    def _structural_alarm(self) -> dict[str, Any] | None:
        return next((alarm for alarm in self._status["alarms"] if alarm["kind"] == "structural"), None)

    def _wait(self, done: Callable[[], object], patience_s: float = _PATIENCE_S) -> None:
        deadline_s = time.monotonic() + patience_s
        while not done():
            if self._stop.wait(0.3):
                raise _Interrupted
            self._processes.check()
            if time.monotonic() > deadline_s:
                raise DemoFailed(f"nothing came of {patience_s:g} s of waiting; the state is '{self._status['state']}'")
            with (
                suppress(OSError),
                closing(http.client.HTTPConnection("127.0.0.1", self._console_port, timeout=5)) as console,
            ):
                console.request("GET", "/api/structures")
                before, (self._status,) = self._status, json.load(console.getresponse())
                if self._status["state"] != before["state"]:
                    self.say(f"State: {self._status['state'].upper()} ({self._status['reason']})")


def _free_port(preferred: int) -> int:
    with suppress(OSError), socket.create_server(("127.0.0.1", preferred)) as probe:
        return probe.getsockname()[1]
    return _free_port(0)
