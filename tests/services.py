"""Servers and daemons for the tests, all on loopback."""

import json
import os
import shutil
import socket
import subprocess
import sys
import threading
import time
import unittest
import urllib.parse
import urllib.request
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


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


class GrafanaStandIn:
    """Grafana's annotation routes as its documentation gives them. `failures` spoils the next requests."""

    TOKEN = "stand-in-token"

    def __init__(self):
        self.annotations, self.failures = [], []
        stand_in = self

        class Handler(BaseHTTPRequestHandler):
            def answer(self):
                body = json.loads(self.rfile.read(int(self.headers.get("Content-Length", 0))) or "null")
                status, content = stand_in.handle(self.command, self.path, self.headers, body)
                encoded = json.dumps(content).encode()
                self.send_response(status)
                self.send_header("Content-Type", "application/json")
                self.send_header("Content-Length", str(len(encoded)))
                self.end_headers()
                self.wfile.write(encoded)

            do_GET = do_POST = do_PATCH = answer

            def log_message(self, *_):
                pass

        self._server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self._server.server_port}/grafana"

    def __enter__(self):
        threading.Thread(target=self._server.serve_forever, daemon=True).start()
        return self

    def __exit__(self, *_):
        self._server.shutdown()
        self._server.server_close()

    def handle(self, method, target, headers, body):
        url = urllib.parse.urlsplit(target)
        if headers.get("Authorization") != f"Bearer {self.TOKEN}":
            return 401, {"message": "Unauthorized"}
        if not url.path.startswith("/grafana/api/annotations"):
            return 404, {"message": "Not found"}
        if method == "GET":
            tags = set(urllib.parse.parse_qs(url.query).get("tags", []))
            return 200, [found for found in self.annotations if tags <= set(found["tags"])]
        if not (body.get("text") and isinstance(body["time"], int) and all(len(tag) <= 100 for tag in body["tags"])):
            return 400, {"message": "bad request data"}
        if method == "POST":
            self.annotations.append(body | {"id": len(self.annotations) + 1})
        else:
            self.annotations[int(url.path.rpartition("/")[2]) - 1] |= body
        # It fails after doing the work, as when an answer is lost.
        return (self.failures.pop(0) if self.failures else 200), {"message": "done", "id": len(self.annotations)}
