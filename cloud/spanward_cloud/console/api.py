"""The JSON API. The pages act through it too."""

import logging
import time
from typing import Annotated, Literal

from fastapi import APIRouter, HTTPException, Query, Request, Response
from pydantic import BaseModel, ConfigDict, Field

from spanward.times import FOREVER_NS, HOUR_NS, SECOND_NS, from_iso
from spanward_cloud.console import downloads, signals, views
from spanward_cloud.console.context import CurrentRequest, OpenDatabase
from spanward_cloud.console.drawing import SpanView, spans_of
from spanward_cloud.console.guard import COOKIE, token_of
from spanward_cloud.console.views import (
    AlarmStory,
    AlarmView,
    GatewayView,
    MaintenanceView,
    RecordView,
    StructureView,
)
from spanward_cloud.lifecycle import Action, Outcome

log = logging.getLogger(__name__)
router = APIRouter(prefix="/api")

_MOST_RECORDS = 600
_SESSION_NS = 12 * HOUR_NS
TIME = "ISO 8601; UTC unless it names a zone"
Since = Annotated[str | None, Query(alias="from", description=TIME)]
Until = Annotated[str | None, Query(description=TIME)]
Days = Annotated[float, Query(gt=0, le=40_000, description="The length of the period, if `from` is not given")]
Note = Annotated[str, Field(max_length=2000)]


class Body(BaseModel):
    model_config = ConfigDict(extra="forbid")


class Deed(Body):
    note: Note = ""
    until: str | None = Field(None, description=f"For shelving. {TIME}")
    finding: Outcome | None = Field(None, description="For closing and correcting")


class Works(Body):
    since: str | None = Field(None, description=f"By default, now. {TIME}")
    until: str = Field(description=TIME)
    note: Note


class Login(Body):
    name: str = Field(max_length=100)
    password: str = Field(max_length=1000)


@router.get("/structures")
def structures(context: CurrentRequest) -> list[StructureView]:
    """Every structure, worst first, with its state, nodes and live alarms."""
    return context.fleet()


@router.get("/structures/{structure}")
def structure(context: CurrentRequest, structure: str) -> StructureView:
    """One structure, with its state, nodes and live alarms."""
    return StructureView.of(context.structure_status(structure))


@router.get("/structures/{structure}/spans")
def spans(context: CurrentRequest, structure: str) -> list[SpanView]:
    """Each span with its nodes, and the highest evidence that points at it."""
    return spans_of(context.structure_status(structure), context.model(structure))


@router.get("/structures/{structure}/records")
def records(
    context: CurrentRequest, structure: str, since: Since = None, until: Until = None, days: Days = 14
) -> list[RecordView]:
    """Each record's evidence, modes, temperature and traffic. Beyond 600, each is the worst of a stretch of time."""
    period_ns = context.period_ns(structure, since, until, days)
    return [*map(RecordView.of, context.database.intervals.summaries(structure, *period_ns, _MOST_RECORDS))]


@router.get("/structures/{structure}/nodes/{node}/signal")
def signal(context: CurrentRequest, structure: str, node: str) -> signals.Signal:
    """The node's latest minute of raw data, its spectrum, and the spikes that it causes."""
    if latest := signals.latest(context.database, structure, node, context.model(structure)):
        return latest
    raise HTTPException(404, "the cloud has no raw data of this node")


@router.get("/structures/{structure}/maintenance")
def maintenance(context: CurrentRequest, structure: str) -> list[MaintenanceView]:
    """The maintenance windows under way or to come."""
    return context.maintenance(structure)


@router.post("/structures/{structure}/maintenance")
def plan_maintenance(context: CurrentRequest, structure: str, works: Works) -> list[MaintenanceView]:
    """Plan a maintenance window. Alarms that arise in it are shelved until it ends."""
    now_ns, structure_id = time.time_ns(), context.structure_status(structure).structure.id
    since_ns = from_iso(works.since) if works.since else now_ns
    with context.database.transaction():
        context.database.cases.plan(
            structure_id, since_ns, from_iso(works.until), now_ns, context.user.name, works.note
        )
    return context.maintenance(structure)


@router.delete("/structures/{structure}/maintenance/{window}")
def end_maintenance(context: CurrentRequest, structure: str, window: int) -> list[MaintenanceView]:
    """End or cancel a maintenance window. The alarms that it had shelved are raised again."""
    now_ns = time.time_ns()
    with context.database.transaction():
        matching = [
            planned
            for planned in context.database.cases.windows(structure, now_ns, FOREVER_NS)
            if planned.id == window and not planned.ended_by
        ]
        if not matching:
            raise HTTPException(404, "no such window is under way or to come")
        context.database.cases.end(matching[0], now_ns, context.user.name)
    return context.maintenance(structure)


@router.get("/alarms")
def alarms(
    context: CurrentRequest, structure: str | None = None, since: Since = None, until: Until = None
) -> list[AlarmView]:
    """The live alarms, most pressing first. With `from` or `until`, all of that period, newest first."""
    if structure is not None:
        context.structure_status(structure)
    if not (since or until):
        return [alarm for alarm in context.live_alarms() if structure in (None, alarm.structure)]
    period_ns = from_iso(since) if since else 0, from_iso(until) if until else FOREVER_NS
    return context.alarms(context.database.cases.during(structure, *period_ns))


@router.get("/alarms.csv", response_class=Response)
def audit_trail(context: CurrentRequest) -> Response:
    """Every step of every alarm: who, when and why."""
    return _download(downloads.audit_trail(context.database.cases.changes_after(0, -1)), "text/csv", "alarms.csv")


@router.get("/alarms/{alarm}")
def alarm(context: CurrentRequest, alarm: str) -> AlarmStory:
    """An alarm with all that it has said, and all that was done."""
    return context.story(alarm)


@router.get("/alarms/{alarm}/history.csv", response_class=Response)
def alarm_history(context: CurrentRequest, alarm: str) -> Response:
    """Every step of one alarm."""
    alarm_id = context.case(alarm).alarm.id
    return _download(downloads.audit_trail(context.database.cases.history(alarm_id)), "text/csv", f"{alarm_id}.csv")


@router.get("/alarms/{alarm}/spectra")
def spectra(context: CurrentRequest, alarm: str) -> list[signals.Spectrum]:
    """The spectra at the alarm's first node, before and after it, as far as the cloud has raw data."""
    return signals.before_and_after(context.database, context.case(alarm))


@router.get("/alarms/{alarm}/evidence.zip", response_class=Response)
def evidence(context: CurrentRequest, alarm: str) -> Response:
    """The raw data before the change, at its onset and at the latest raising, in CSV files for up to eight nodes."""
    case = context.case(alarm)
    nodes = [node.node for node in context.structure_status(case.alarm.structure).status.nodes]
    if content := downloads.evidence(context.database, case, nodes):
        return _download(content, "application/zip", f"{case.alarm.id}.zip")
    raise HTTPException(404, "the cloud has no raw data of that time yet")


@router.post("/alarms/{alarm}/{action}")
def act(
    context: CurrentRequest,
    alarm: str,
    action: Literal["acknowledge", "shelve", "unshelve", "close", "correct", "comment"],
    details: Deed,
) -> AlarmStory:
    """Act on an alarm. Shelving needs `until`, closing and correcting need a `finding`, and these a note.

    The answer is 409 if the alarm's stage forbids the action.
    """
    until_ns = from_iso(details.until) if details.until and action == "shelve" else None
    with context.database.transaction():
        case = context.case(alarm)
        context.database.cases.act(
            case, time.time_ns(), context.user.name, Action(action), details.note, until_ns, details.finding
        )
    return context.story(alarm)


@router.get("/gateways")
def gateways(context: CurrentRequest) -> list[GatewayView]:
    """What each gateway last reported."""
    return views.gateways(context.snapshot)


@router.get("/unlisted")
def unlisted(context: CurrentRequest) -> list[views.Unlisted]:
    """The structures that publish, though neither the config nor a person has listed them."""
    return views.unlisted(context.snapshot)


@router.get("/problems")
def problems(context: CurrentRequest) -> dict[str, str]:
    """What is wrong with the cloud itself, by part."""
    return dict(context.snapshot.problems)


@router.post("/session", status_code=204)
def log_in(request: Request, response: Response, database: OpenDatabase, login: Login) -> None:
    """Log in, which sets a cookie for 12 hours. Programs send `Authorization: Bearer` with a token instead."""
    throttle, address = request.app.state.throttle, request.client.host if request.client else ""
    with throttle.lock:
        throttle.attempt(login.name, address, time.monotonic())
        if (user := database.accounts.check(login.name, login.password)) is None:
            log.warning("A login from %r failed", address)  # The name is left out: it may be a mistyped password.
            raise HTTPException(401, "wrong name or password")
        throttle.succeeded(login.name, address)
    with database.transaction():
        token = database.accounts.issue(user.name, time.time_ns(), time.time_ns() + _SESSION_NS)
    secure = request.url.scheme == "https" or request.headers.get("origin", "").startswith("https:")
    response.set_cookie(COOKIE, token, _SESSION_NS // SECOND_NS, secure=secure, httponly=True, samesite="lax")


@router.delete("/session", status_code=204)
def log_out(request: Request, response: Response, database: OpenDatabase) -> None:
    """End the session, or revoke the token, that the request carries."""
    with database.transaction():
        database.accounts.revoke(token_of(request))
    response.delete_cookie(COOKIE)


def _download(content: bytes, media_type: str, name: str) -> Response:
    return Response(content, media_type=media_type, headers={"Content-Disposition": f'attachment; filename="{name}"'})
