"""The demo's child processes, none of which outlives it."""

import subprocess
import sys
from pathlib import Path
from typing import Self


class DemoFailed(Exception):
    pass


class Processes:
    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._running: dict[str, subprocess.Popen[bytes]] = {}

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        for name in reversed(list(self._running)):
            self.stop(name)

    def start(self, name: str, *arguments: str, module: str = "spanward_cli") -> None:
        with (self._folder / f"{name}.log").open("wb") as log:
            command = [sys.executable, "-m", module, *arguments]
            self._running[name] = subprocess.Popen(
                command, cwd=self._folder, stdin=subprocess.DEVNULL, stdout=log, stderr=log
            )

    def stop(self, name: str) -> None:
        process = self._running.pop(name)
        process.terminate()
        try:
            process.wait(5)
        except subprocess.TimeoutExpired:
            process.kill()
            process.wait()

    def output(self, name: str) -> str:
        return (self._folder / f"{name}.log").read_text(errors="replace")

    def has_finished(self, name: str) -> bool:
        return self._running[name].poll() == 0

    def check(self) -> None:
        for name, process in self._running.items():
            if process.poll():
                raise DemoFailed(f"{name} stopped with status {process.returncode}:\n{self.output(name)[-3000:]}")
