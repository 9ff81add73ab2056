"""The request context: one request's access to the status snapshot, the database and the models, as views."""

import time
from collections.abc import Iterator
from contextlib import closing
from dataclasses import dataclass
from datetime import UTC, tzinfo
from typing import Annotated

from fastapi import Depends, HTTPException, Request
from fastapi.security import HTTPBearer

from spanward.errors import InputError
from spanward.model.model import Model
from spanward.times import DAY_NS, FOREVER_NS, Period, from_iso
from spanward_cloud.console.guard import identify
from spanward_cloud.console.registry_views import RegistryView
from spanward_cloud.console.report import data_end_ns, default_period
from spanward_cloud.console.views import (
    AlarmStory,
    AlarmView,
    Commissioning,
    MaintenanceView,
    ModelView,
    StructureView,
)
from spanward_cloud.database.accounts import Role, User
from spanward_cloud.database.database import Database
from spanward_cloud.lifecycle import Case, by_urgency
from spanward_cloud.models import planning
from spanward_cloud.models.cache import ModelCache
from spanward_cloud.settings import CloudSettings
from spanward_cloud.status.snapshot import StatusSnapshot, StructureStatus

# It only describes the scheme in OpenAPI. `identify` reads the token, which may also be a cookie.
_Bearer = Annotated[object, Depends(HTTPBearer(auto_error=False, description="From `spanward user token`"))]


@dataclass
class RequestContext:
    snapshot: StatusSnapshot
    database: Database
    models: ModelCache
    settings: CloudSettings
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
        running = self.structure_status(structure).model
        return self.models.get(running) if running else None

    def case(self, alarm: str) -> Case:
        if case := self.database.cases.get(alarm):
            return case
        raise HTTPException(404, "no such alarm")

    def alarms(self, cases: list[Case]) -> list[AlarmView]:
        entries = {current.structure.id: current.entry for current in self.snapshot.everything()}
        return [AlarmView.of(case, entries.get(case.alarm.structure)) for case in cases]

    def live_alarms(self) -> list[AlarmView]:
        """The live alarms, most pressing first."""
        return self.alarms(by_urgency(self.database.cases.live()))

    def story(self, alarm: str) -> AlarmStory:
        case = self.case(alarm)
        entry = self.database.inventory.entries(case.alarm.structure).get(case.alarm.structure)
        return AlarmStory.of(case, self.database.cases.history(alarm), entry)

    def maintenance(self, structure: str) -> list[MaintenanceView]:
        """The structure's maintenance windows that are under way or to come."""
        windows = self.database.cases.windows(self.structure_status(structure).structure.id, time.time_ns(), FOREVER_NS)
        return [MaintenanceView.of(window) for window in windows if not window.ended_by]

    def period_ns(self, structure: str, since: str | None, until: str | None, days: float) -> Period:
        """The period that a request asks for. By default, it is the `days` up to the end of the structure's data."""
        return period_of(since, until, days, data_end_ns(self.database, self.structure_status(structure)))

    def report_period_ns(
        self, structure: str, since: str | None, until: str | None, days: float, zone: tzinfo
    ) -> Period:
        if since or until:
            return period_of(since, until, days, time.time_ns(), zone)
        return default_period(self.database, self.structure_status(structure), days)

    def registry(self, structure: str) -> RegistryView:
        return RegistryView.of(self.database.registry, self.structure_status(structure).structure.id)

    def commissioning(self, current: StructureStatus) -> Commissioning:
        """The structure's model, and its progress as the trainer counts it."""
        name, registry = current.structure.id, self.database.registry
        model, choice = self.model(name), registry.choice(name)
        learning = not registry.is_commissioned(name) and not (model and not choice.version)
        if model and not learning:
            healthy = model.description.provenance.healthy
            records, days = healthy.intervals, (healthy.end_ns - healthy.start_ns) / DAY_NS
            possible, obstacles = True, list[str]()
        else:
            found = planning.progress(self.database, name)
            records, days = len(found.intervals), planning.days_in(found.intervals)
            possible, obstacles = found.is_enough, found.obstacles
        running = [version.number for version in registry.versions(name) if version.model == current.model]
        versions = choice.version, choice.version if choice.version in running else max(running, default=None)
        view = ModelView.of(model) if model else None
        return Commissioning(
            name, current.structure.title, view, *versions, choice.pinned, learning, records, days, possible, obstacles
        )

    def commissionings(self) -> list[Commissioning]:
        """Those of all structures, learners first."""
        views = map(self.commissioning, self.snapshot.structures())
        return sorted(views, key=lambda view: (not view.learning, view.name.casefold()))


def period_of(since: str | None, until: str | None, days: float, end_ns: int, zone: tzinfo = UTC) -> Period:
    until_ns = from_iso(until, zone) if until else end_ns
    since_ns = from_iso(since, zone) if since else max(until_ns - round(days * DAY_NS), 0)
    if until_ns <= since_ns:
        raise InputError("the period must end after it starts")
    return since_ns, until_ns


def _database(request: Request) -> Iterator[Database]:
    with closing(Database(request.app.state.folder)) as database:
        yield database


OpenDatabase = Annotated[Database, Depends(_database)]


def _context(request: Request, database: OpenDatabase, _: _Bearer) -> RequestContext:
    state = request.app.state
    return RequestContext(state.snapshot, database, state.models, state.settings, identify(request, database.accounts))


# A route that takes this needs a user, and an operator if it writes.
CurrentRequest = Annotated[RequestContext, Depends(_context)]


def _as_administrator(context: CurrentRequest) -> RequestContext:
    if context.user.role is not Role.ADMINISTRATOR:
        raise HTTPException(403, "only an administrator may do this")
    return context


AdministratorsRequest = Annotated[RequestContext, Depends(_as_administrator)]
