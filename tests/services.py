"""Servers and daemons for the tests, all on loopback."""

import json
import os
import shutil
import socket
import sqlite3
import struct
import subprocess
import sys
import threading
import time
import unittest
import urllib.parse
import urllib.request
from contextlib import closing
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path


def program(name, package):
    if found := shutil.which(name, path=f"{os.environ['PATH']}:/usr/sbin:{Path(__file__).parents[1]}/.tools/bin"):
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
        return self._log_path.read_text() if self._log_path.exists() else ""


_WITH_A_CLOCK = """
import mmap, struct, sys, time
with open({path!r}, "rb") as file:
    setting = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)
def time_ns():
    origin_ns, speed = struct.unpack_from("qd", setting)
    return origin_ns + round(speed * time.monotonic_ns())
time.time_ns = time_ns
{patch}
from spanward_cli import main
main.main()
"""


class Clock:
    """A daemon's wall clock, which the test sets. It may run fast."""

    def __init__(self, path, now_ns, speed=1.0):
        self._path, self._speed = path, speed
        self._origin_ns = now_ns - round(speed * time.monotonic_ns())
        path.touch()
        self.step(0)

    @property
    def true_ns(self):
        return self._origin_ns + round(self._speed * time.monotonic_ns())

    def step(self, ahead_ns):
        with self._path.open("r+b") as file:
            file.write(struct.pack("qd", self._origin_ns + ahead_ns, self._speed))

    def launcher(self, patch=""):
        return "-c", _WITH_A_CLOCK.format(path=str(self._path), patch=patch)


class Daemon(Process):
    def __init__(self, role, config, launcher=None):
        launcher = launcher or ("-m", "spanward_cli")
        super().__init__(config.with_name(f"{role}.log"), [sys.executable, *launcher, role, "--config", str(config)])

    def wait_for_links(self, count):
        eventually(lambda: self.log.count("Connected to the MQTT broker") >= count)


class Mosquitto(Process):
    def __init__(self, folder, port=None, queue=100_000):
        """With `port`, it runs the config that `spanward init` wrote into the folder."""
        self.port = port or free_port()
        config = folder / "mosquitto.conf"
        if port is None:
            config.write_text(f"listener {self.port} 127.0.0.1\nallow_anonymous true\nmax_queued_messages {queue}\n")
        super().__init__(folder / "mosquitto.log", [program("mosquitto", "mosquitto"), "-c", str(config)])

    def start(self):
        super().start()
        eventually(lambda: socket.create_connection(("127.0.0.1", self.port)).close() is None)


class InfluxDB(Process):
    def __init__(self, folder, largest_body=1_000_000):
        """By default so small that writes have to be split."""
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
            max-body-size = {largest_body}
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


class S3(Process):
    """SeaweedFS, with a bucket called bridges and its keys in the environment."""

    def __init__(self, folder, patch):
        keys = {"ACCESS_KEY_ID": "test", "SECRET_ACCESS_KEY": "secret", "EC2_METADATA_DISABLED": "true"}
        for name, value in keys.items():
            patch.setenv(f"AWS_{name}", value)
        ports = {
            f"{part}.port{kind}": free_port() for part in ("master", "volume", "filer", "s3") for kind in ("", ".grpc")
        }
        self.url = f"http://127.0.0.1:{ports['s3.port']}"
        command = [
            program("weed", "seaweedfs"),
            "server",
            "-s3",
            f"-dir={folder}",
            "-ip=127.0.0.1",
            "-ip.bind=127.0.0.1",
        ]
        command += [
            "-master.telemetry=false",
            "-master.volumeSizeLimitMB=16",
            "-s3.port.iceberg=0",
            "-volume.max=100",
        ]
        super().__init__(folder / "weed.log", command + [f"-{name}={port}" for name, port in ports.items()])

    def start(self):
        import pyarrow.fs

        super().start()
        eventually(lambda: socket.create_connection(("127.0.0.1", int(self.url.rpartition(":")[2]))).close() is None)
        store = pyarrow.fs.S3FileSystem(endpoint_override=self.url, region="us-east-1", allow_bucket_creation=True)
        eventually(lambda: store.create_dir("bridges") is None)


class Webhook(ThreadingHTTPServer):
    """It takes notifications, noting the path of each, and counts heartbeats."""

    def __init__(self):
        class Handler(BaseHTTPRequestHandler):
            def do_POST(handler):
                message = json.loads(handler.rfile.read(int(handler.headers["Content-Length"])))
                self.messages += [message | {"path": handler.path}] * self.working
                time.sleep(self.delay_s)
                handler.answer()

            def do_GET(handler):
                self.heartbeats += self.working
                handler.answer()

            def answer(handler):
                handler.send_response(200 if self.working else 503)
                handler.end_headers()

        super().__init__(("127.0.0.1", 0), Handler)
        self.messages, self.heartbeats, self.working, self.delay_s = [], 0, True, 0

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=(0.05,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()

    def titles(self, path):
        return [message["title"] for message in self.messages if message["path"] == path]


# A gateway as the base install has it.
WITHOUT_EXTRAS = (
    "-c",
    "import sys; from spanward_cli import main; sys.modules.update(dict.fromkeys(main._CLOUD_EXTRA)); main.main()",
)


class Site:
    def __init__(self, folder, mosquitto, more="", structure="viaduct", settings="fresh_s = 1e10"):
        """The default `settings` let simulated data of 2025 count as fresh."""
        self.structure = structure
        port = free_port()
        self.console, self.model, self.config = (f"http://127.0.0.1:{port}", folder / "model", folder / "site.toml")
        self.data = folder / "spanward-data" / "cloud"
        self.config.write_text(f"""
            mqtt.port = {mosquitto.port}
            cloud.console_port = {port}
            gateway.batch_s = 0.5
            {more}
            [[structures]]
            id = "{structure}"
            name = "<i>North</i> & south"
            model = "model"
            {settings}
        """)
        self.cloud, self.gateway = (Daemon("cloud", self.config), Daemon("gateway", self.config, WITHOUT_EXTRAS))

    def wait_for_links(self):
        self.cloud.wait_for_links(1)
        self.gateway.wait_for_links(2)

    def status(self):
        return get_json(f"{self.console}/api/structures")[0]

    def reported(self):
        return next(iter(get_json(f"{self.console}/api/gateways")), {"models": {}, "online": False})

    def running(self):
        return self.reported()["models"].get(self.structure)

    def rows(self, query):
        with closing(sqlite3.connect(self.data / "record.sqlite")) as database:
            return database.execute(query).fetchall()

    def frames_stored(self):
        return self.rows("SELECT total(last - first + 1) FROM coverage")[0][0]


def serious_faults(page):
    """What axe-core finds serious or critical in a browser's page."""
    if not (script := Path(__file__).parents[1] / ".tools/axe/node_modules/axe-core/axe.min.js").exists():
        raise unittest.SkipTest("install axe-core to run this: see .ci/services")
    page.evaluate(script.read_text())
    found = page.evaluate("axe.run({resultTypes: ['violations']})")["violations"]
    return [(each["id"], each["nodes"][0]["html"]) for each in found if each["impact"] in ("serious", "critical")]
