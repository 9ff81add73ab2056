"""The request context: one request's access to the status snapshot, the database and the models, as views."""

import time
from collections.abc import Iterator
from contextlib import closing
from dataclasses import dataclass
from typing import Annotated

from fastapi import Depends, HTTPException, Request

from spanward.errors import InputError
from spanward.learning.presets import FEWEST_INTERVALS, SHORTEST_H
from spanward.model.model import Model
from spanward.times import DAY_NS, FOREVER_NS, HOUR_NS, from_iso
from spanward_cloud.console.guard import identify
from spanward_cloud.console.registry_views import RegistryView
from spanward_cloud.console.views import (
    AlarmStory,
    AlarmView,
    ChangeView,
    Commissioning,
    MaintenanceView,
    ModelView,
    StructureView,
)
from spanward_cloud.database.accounts import User
from spanward_cloud.database.database import Database
from spanward_cloud.database.intervals import Summarised
from spanward_cloud.lifecycle import Case
from spanward_cloud.models.cache import ModelCache
from spanward_cloud.settings import Training
from spanward_cloud.status.snapshot import StatusSnapshot, StructureStatus

MOST_INTERVALS = 600


@dataclass
class RequestContext:
    snapshot: StatusSnapshot
    database: Database
    models: ModelCache
    training: Training
    user: User

    def structure_status(self, structure: str) -> StructureStatus:
        for current in self.snapshot.everything():
            if current.structure.id == structure:
                return current
        raise HTTPException(404, "no such structure")

    def fleet(self) -> list[StructureView]:
        return [StructureView.of(current) for current in self.snapshot.structures()]

    def model(self, structure: str) -> Model | None:
        """The model that the structure's gateway runs, if the cloud has it."""
        running = self.structure_status(structure).status.model
        return self.models.get(running) if running else None

    def case(self, alarm: str) -> Case:
        if case := self.database.cases.get(alarm):
            return case
        raise HTTPException(404, "no such alarm")

    def alarms(self, cases: list[Case]) -> list[AlarmView]:
        titles = {current.structure.id: current.structure.title for current in self.snapshot.everything()}
        return [AlarmView.of(case, titles.get(case.alarm.structure, case.alarm.structure)) for case in cases]

    def live_alarms(self) -> list[AlarmView]:
        """The live alarms, most pressing first."""
        cases = self.database.cases.live()[::-1]
        return self.alarms(sorted(cases, key=lambda case: (not case.needs_attention, not case.alarm.is_critical)))

    def story(self, alarm: str) -> AlarmStory:
        (view,) = self.alarms([self.case(alarm)])
        return AlarmStory(view, [*map(ChangeView.of, self.database.cases.history(alarm))])

    def maintenance(self, structure: str) -> list[MaintenanceView]:
        """The structure's maintenance windows that are under way or to come."""
        windows = self.database.cases.windows(self.structure_status(structure).structure.id, time.time_ns(), FOREVER_NS)
        return [MaintenanceView.of(window) for window in windows if not window.ended_by]

    def period_ns(self, structure: str, since: str | None, until: str | None, days: float) -> tuple[int, int]:
        """The period that a request asks for. By default, it is the `days` up to the end of the structure's data."""
        now_ns, heard_ns = time.time_ns(), self.structure_status(structure).heard_ns or 0
        analysed_ns = self.database.intervals.latest_ns(structure, now_ns + DAY_NS) or 0
        until_ns = from_iso(until) if until else max(analysed_ns, min(heard_ns, now_ns)) or now_ns
        since_ns = from_iso(since) if since else max(until_ns - round(days * DAY_NS), 0)
        if until_ns <= since_ns:
            raise InputError("the period must end after it starts")
        return since_ns, until_ns

    def summaries(self, structure: str, since_ns: int, until_ns: int) -> list[Summarised]:
        return self.database.intervals.summaries(structure, since_ns, until_ns, MOST_INTERVALS)

    def registry(self, structure: str) -> RegistryView:
        return RegistryView.of(self.database.registry, self.structure_status(structure).structure.id)

    def commissioning(self) -> list[Commissioning]:
        """Each structure's progress, learners first. It is an estimate, which counts intervals under alarm too."""
        views, registry = [], self.database.registry
        for current in self.snapshot.structures():
            name, model = current.structure.id, self.model(current.structure.id)
            learning = not registry.is_commissioned(name) and not (model and not registry.choice(name).version)
            if model and not learning:
                healthy = model.description.provenance.healthy
                intervals, span_ns = healthy.intervals, healthy.end_ns - healthy.start_ns
            else:
                since_ns, until_ns = self.period_ns(name, None, None, 60)
                totals = self.database.intervals.totals(name, max(since_ns, registry.baseline(name).from_ns), until_ns)
                intervals, span_ns = totals.with_modes, (totals.last_ns or 0) - (totals.first_ns or 0)
            possible = intervals >= FEWEST_INTERVALS and span_ns >= SHORTEST_H * HOUR_NS
            view, choice = ModelView.of(model) if model else None, registry.choice(name)
            progress = learning, intervals, span_ns / DAY_NS, possible
            views.append(Commissioning(name, current.structure.title, view, choice.version, choice.pinned, *progress))
        return sorted(views, key=lambda view: (not view.learning, view.name.casefold()))


def _database(request: Request) -> Iterator[Database]:
    with closing(Database(request.app.state.folder)) as database:
        yield database


OpenDatabase = Annotated[Database, Depends(_database)]


def _context(request: Request, database: OpenDatabase) -> RequestContext:
    state = request.app.state
    return RequestContext(state.snapshot, database, state.models, state.training, identify(request, database.accounts))


# A route that takes this needs a user, and an operator if it writes.
CurrentRequest = Annotated[RequestContext, Depends(_context)]
