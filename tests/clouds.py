"""A cloud in this process, fed through the gateway's pipeline, with no broker."""

import json
import time
import urllib.error
import urllib.request

from parcels import ingest, report, samples, status
from spanward.edge.pipeline import Pipeline
from spanward.monitor.alarms import Alarm, Finding
from spanward.replaying import events_of
from spanward.settings import Structure
from spanward.wire.frames import Framer
from spanward_cloud.console.server import serving
from spanward_cloud.database.accounts import User
from spanward_cloud.database.database import Database
from spanward_cloud.models.cache import ModelCache
from spanward_cloud.settings import CloudSettings
from spanward_cloud.status.snapshot import StatusSnapshot

AGES_S = 1e10  # With this `fresh_s`, simulated data of 2025 is still fresh.
ONE = (Structure("a", fresh_s=AGES_S),)
HOSTILE = "=cmd|' /C calc'!A0 <img src=x onerror=\"document.title='hacked'\"></script>{{7*7}}"
PASSWORD = "a long password"


class Cloud:
    def __init__(self, folder, model=None, structures=ONE, now_ns=None):
        """Its wall clock is `now_ns`, or else the real one, plus the ticks."""
        self._start_ns = now_ns
        self.database, self.snapshot, self.model = Database(folder), StatusSnapshot(), model
        self.ingest = ingest(self.database, model, structures, now_ns or time.time_ns())
        self.now_s, self._number = 0.0, time.time_ns() // 1000
        self.tick()

    @property
    def now_ns(self):
        return (self._start_ns or time.time_ns()) + round(self.now_s * 1e9)

    def status(self, structure="a"):
        return self.current(structure).status

    def current(self, structure="a"):
        return next(shown for shown in self.snapshot.everything() if shown.structure.id == structure)

    def problems(self):
        return self.ingest.problems(self.now_s, self.now_ns)

    def gateway(self, name="g", **fields):
        """A gateway's status. By default the next is not due for ages."""
        self.ingest.take([status(name, **{"every_s": AGES_S} | fields)], self.now_s, self.now_ns)
        return self.tick()

    def send(self, events=(), heard_ns=None, structure="a", learning=False, gateway="g", outbox=7):
        self._number += 1
        model = None if learning else self.model
        parcel = report(
            self._number, events, heard_ns, model=model, structure=structure, gateway=gateway, outbox=outbox
        )
        self.ingest.take([parcel], self.now_s, self.now_ns)
        return self.tick()

    def stream(self, traces, structure="a", raw=(), learning=False):
        """Raw data goes up for the nodes in `raw`."""
        traces = list(traces)
        for frame in Framer(self._number % 2**32).frames(trace for trace in traces if trace.node in raw):
            self.ingest.take([samples([frame], structure=structure)], self.now_s, self.now_ns)
        events = list(events_of(traces, Pipeline(None if learning else self.model)))
        self.send(events, {trace.node: trace.end_ns for trace in traces}, structure, learning)
        return events

    def tick(self, later_s=0.0, problem=None):
        self.now_s += later_s
        self.ingest.tick(problem, self.now_s, self.now_ns)
        fleet = self.ingest.fleet
        statuses = fleet.statuses(self.database.cases.live(), self.now_s, self.now_ns)
        self.snapshot.renew(statuses, fleet.gateways.statuses(self.now_s))
        self.snapshot.away_since_ns = fleet.gateways.away_since_ns(self.now_s, self.now_ns)
        return self.database.cases.live()

    def raise_alarm(self, kind="structural", structure="a", cause=None, size=1.0, **fields):
        """An alarm that the monitor knows nothing of."""
        finding = Finding(kind, ("n1",), f"A {kind} finding.", self.now_ns, size=size)
        return self.follow(Alarm(structure, cause or kind, self.now_ns, finding, **fields))

    def follow(self, alarm):
        with self.database.transaction():
            self.database.cases.follow(alarm, self.now_ns)
        self.tick()
        return alarm

    def act(self, alarm, action, **details):
        with self.database.transaction():
            self.database.cases.act(self.case(alarm), self.now_ns, "operator", action, "why", **details)
        self.tick()

    def case(self, alarm):
        return self.database.cases.get(alarm.id)

    def add_users(self, **roles):
        """Returns each one's Authorization header."""
        with self.database.transaction():
            for name, role in roles.items():
                self.database.accounts.set(User(name, role), PASSWORD, 0, "test")
            return {name: f"Bearer {self.database.accounts.issue(name, time.time_ns())}" for name in roles}

    def console(self, **settings):
        models = ModelCache(self.database.folder / "models", {})
        return serving(CloudSettings(**{"console_port": 0} | settings), self.snapshot, models, self.database.folder)


def ask(url, body=None, method=None, context=None, **headers):
    """The status, and the JSON or the bytes."""
    headers = {"Content-Type": "application/json"} | {name.replace("_", "-"): value for name, value in headers.items()}
    request = urllib.request.Request(url, None if body is None else json.dumps(body).encode(), headers, method=method)
    try:
        response = urllib.request.urlopen(request, timeout=60, context=context)
    except urllib.error.HTTPError as error:
        response = error
    with response:
        content = response.read()
    return response.status, json.loads(content) if content and response.headers[
        "Content-Type"
    ] == "application/json" else content
