"""Servers and daemons for the tests, all on loopback."""

import json
import os
import shutil
import socket
import subprocess
import sys
import time
import unittest
import urllib.parse
import urllib.request


def program(name, package):
    if found := shutil.which(name, path=f"{os.environ['PATH']}:/usr/sbin"):
        return found
    raise unittest.SkipTest(f"install {package} to run this")


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


def eventually(probe, within_s=90):
    """The first true value of `probe`."""
    deadline_s, last = time.monotonic() + within_s, None
    while time.monotonic() < deadline_s:
        try:
            if last := probe():
                return last
        except OSError as error:
            last = error
        time.sleep(0.1)
    raise AssertionError(f"still {last!r} after {within_s} s")


def get_json(url):
    with urllib.request.urlopen(url, timeout=30) as response:
        return json.load(response)


def spanward(*arguments, status=0, **options):
    command = [sys.executable, "-m", "spanward_cli", *map(str, arguments)]
    done = subprocess.run(command, capture_output=True, text=True, timeout=400, **options)
    assert done.returncode == status, done.stderr
    assert "Traceback" not in done.stderr
    return done


def spanward_json(*arguments):
    return json.loads(spanward(*arguments, "--json").stdout)


class Process:
    def __init__(self, log_path, command):
        self._log_path, self._command = log_path, command

    def __enter__(self):
        self.start()
        return self

    def __exit__(self, *_):
        self.kill()

    def start(self):
        with self._log_path.open("ab") as log:
            self.process = subprocess.Popen(self._command, stdout=log, stderr=log)

    def stop(self):
        self.process.terminate()
        return self.process.wait(60)

    def kill(self):
        self.process.kill()
        self.process.wait()

    @property
    def log(self):
        return self._log_path.read_text()


class Daemon(Process):
    def __init__(self, role, config, launcher=None):
        launcher = launcher or ("-m", "spanward_cli")
        super().__init__(config.with_name(f"{role}.log"), [sys.executable, *launcher, role, "--config", str(config)])

    def wait_for_links(self, count):
        eventually(lambda: self.log.count("Connected to the MQTT broker") >= count)


class Mosquitto(Process):
    def __init__(self, folder, port=None):
        """With `port`, it runs the config that `spanward init` wrote into the folder."""
        self.port = port or free_port()
        config = folder / "mosquitto.conf"
        if port is None:
            config.write_text(f"listener {self.port} 127.0.0.1\nallow_anonymous true\nmax_queued_messages 100000\n")
        super().__init__(folder / "mosquitto.log", [program("mosquitto", "mosquitto"), "-c", str(config)])

    def start(self):
        super().start()
        eventually(lambda: socket.create_connection(("127.0.0.1", self.port)).close() is None)


class InfluxDB(Process):
    def __init__(self, folder):
        port = free_port()
        self.url = f"http://127.0.0.1:{port}"
        config = folder / "influxdb.conf"
        config.write_text(f"""
            reporting-enabled = false
            reporting-disabled = true
            bind-address = "127.0.0.1:{free_port()}"
            [meta]
            dir = "{folder}/influx/meta"
            [data]
            dir = "{folder}/influx/data"
            wal-dir = "{folder}/influx/wal"
            [monitor]
            store-enabled = false
            [http]
            bind-address = "127.0.0.1:{port}"
            max-body-size = 1000000
            log-enabled = false
        """)
        super().__init__(folder / "influxdb.log", [program("influxd", "influxdb"), "-config", str(config)])

    def start(self):
        super().start()
        eventually(lambda: urllib.request.urlopen(f"{self.url}/ping").status == 204)

    def rows(self, query):
        """Each row as a dictionary. Nothing, while the database is missing."""
        parameters = urllib.parse.urlencode({"db": "spanward", "epoch": "ns", "q": query})
        (result,) = get_json(f"{self.url}/query?{parameters}")["results"]
        assert "database not found" in result.get("error", "database not found"), result
        return [
            dict(zip(series["columns"], values, strict=True)) | series.get("tags", {})
            for series in result.get("series", [])
            for values in series["values"]
        ]
