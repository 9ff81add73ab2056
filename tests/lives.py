"""Weeks of one structure through the gateway's pipeline and the cloud's own ingest, planning and training."""

import time

from clouds import Cloud
from spanward.wire.frames import Framer
from spanward_cli.replaying import events_of
from spanward_cloud.retraining import planning, renewal, runs
from spanward_cloud.settings import Training
from spanward_cloud.store import archive
from spanward_cloud.store.models import ModelShelf
from spanward_gateway.pipeline import Pipeline


class Life:
    def __init__(self, folder, **settings):
        self.cloud, self.pipeline, self.settings = Cloud(folder), Pipeline(), Training(**settings)
        self.record, self.registry = self.cloud.record, self.cloud.record.registry
        self.shelf = ModelShelf(folder / "models", {})
        self._boots = 0

    def live(self, traces):
        """Returns the live alarms."""
        traces, self._boots = list(traces), self._boots + 1
        active = self.registry.active("a")
        self.cloud.model = self.shelf.require(active.model) if active else None
        self.pipeline.use(self.cloud.model)
        frames = sorted(Framer(self._boots).frames(traces), key=lambda frame: frame.trace.node)
        with self.record.transaction():
            for start_ns in sorted({trace.start_ns // 7200 // 10**9 for trace in traces}):
                own = [frame for frame in frames if frame.trace.start_ns // 7200 // 10**9 == start_ns]
                self.record.add_frames("a", own, None, time.time_ns())
        while archive.roll(self.record):
            pass
        events = list(events_of(traces, self.pipeline, self._boots))
        return self.cloud.send(events, {trace.node: trace.end_ns for trace in traces})

    def reason(self):
        return planning.reason_to_train(self.record, self.shelf, "a", self.settings)

    def train(self, reason="a request", work=renewal.run):
        if begun := runs.begin(self.record, self.shelf, "a", self.settings, "test", reason):
            runs.conclude(self.record, self.shelf, begun, lambda: work(begun.job))
        return self.registry.runs("a", 1)[0].outcome
