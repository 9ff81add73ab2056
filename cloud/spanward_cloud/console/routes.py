"""The pages, and the charts that they load."""

from typing import Any, get_args
from zoneinfo import ZoneInfo

import msgspec
from fastapi import APIRouter, HTTPException, Request, Response
from fastapi.responses import HTMLResponse, RedirectResponse

from spanward.errors import InputError
from spanward.learning.presets import FEWEST_INTERVALS, RECOMMENDED_DAYS, SHORTEST_H
from spanward.monitor.alarms import Kind
from spanward.reports.plots import Figure
from spanward.times import FOREVER_NS
from spanward_cloud.archive import gaps
from spanward_cloud.console import charts, downloads, manage_api, report, report_api, signals, views
from spanward_cloud.console.api import Days, Since, Until
from spanward_cloud.console.context import AdministratorsRequest, CurrentRequest, RequestContext
from spanward_cloud.console.drawing import spans_of
from spanward_cloud.console.guard import LOCAL
from spanward_cloud.console.pages import PAGES, static_file
from spanward_cloud.console.views import StructureView
from spanward_cloud.database.accounts import Role

router = APIRouter(include_in_schema=False)

_EARLIER_ALARMS = 50


def _page(context: RequestContext, template: str, status: int = 200, **values: Any) -> HTMLResponse:
    live = context.live_alarms()
    shared = {
        "user": None if context.user is LOCAL else context.user,
        "may_act": context.user.role.includes(Role.OPERATOR),
        "may_manage": context.user.role is Role.ADMINISTRATOR,
        "problems": dict(context.snapshot.problems),
        "live_alarms": live,
        "calling": sum(alarm.needs_attention for alarm in live),
    }
    return HTMLResponse(PAGES.render(template, **shared, **values), status)


def _needs(context: RequestContext) -> dict[str, Any]:
    """What commissioning needs."""
    days = context.settings.training.commission_days
    return {
        "needs": {
            "records": FEWEST_INTERVALS,
            "hours": SHORTEST_H,
            "days": days or RECOMMENDED_DAYS,
            "automatic": days > 0,
        }
    }


def _earlier_alarms(context: RequestContext, structure: str | None) -> list[views.AlarmView]:
    return context.alarms(
        [c for c in context.database.cases.during(structure, 0, FOREVER_NS, _EARLIER_ALARMS) if c.is_over]
    )


def _json(figures: dict[str, Figure]) -> Response:
    return Response(msgspec.json.encode(figures, enc_hook=float), media_type="application/json")


@router.get("/")
def fleet(context: CurrentRequest) -> Response:
    return _page(context, "fleet.html", fleet=context.fleet())


@router.get("/structures/{structure}")
def structure(context: CurrentRequest, structure: str, days: Days = 14, node: str | None = None) -> Response:
    view = StructureView.of(current := context.structure_status(structure))
    suspect = min(
        view.nodes, key=lambda node_view: (node_view.state != "suspect", node_view.state != "working"), default=None
    )
    return _page(
        context,
        "structure.html",
        view=view,
        spans=spans_of(current, context.model(structure)),
        days=days,
        node=next((node_view.node for node_view in view.nodes if node_view.node == node), suspect and suspect.node),
        tallies=gaps.tallies(context.database, structure, 0, FOREVER_NS),
        maintenance=context.maintenance(structure),
        earlier=_earlier_alarms(context, structure),
        progress=None if view.model else context.commissioning(current),
        **_needs(context),
    )


@router.get("/structures/{structure}/report")
def period(
    context: CurrentRequest, structure: str, since: Since = None, until: Until = None, days: Days = 30
) -> Response:
    current = context.structure_status(structure)
    try:
        period_ns = context.report_period_ns(structure, since, until, days, ZoneInfo(current.structure.timezone))
    except InputError as error:
        return _page(
            context, "period.html", 422, problem=str(error), given=(since, until), zone=current.structure.timezone
        )
    values = report.page_values(context.database, current, context.model(structure), period_ns)
    return _page(context, "report.html", **values)


@router.get("/report")
def fleet_report(context: CurrentRequest, since: Since = None, until: Until = None, days: Days = 30) -> Response:
    try:
        return _page(context, "fleet_report.html", lines=report_api.fleet_report(context, since, until, days))
    except InputError as error:
        return _page(context, "period.html", 422, problem=str(error), given=(since, until), zone="UTC")


@router.get("/alarms")
def alarms(context: CurrentRequest) -> Response:
    return _page(context, "alarms.html", earlier=_earlier_alarms(context, None))


@router.get("/alarms/{alarm}")
def alarm(context: CurrentRequest, alarm: str) -> Response:
    story = context.story(alarm)
    periods = downloads.evidence_periods(context.database, context.case(alarm)) if story.alarm.nodes else []
    return _page(context, "alarm.html", alarm=story.alarm, story=story, periods=periods)


@router.get("/models")
def models(context: CurrentRequest) -> Response:
    return _page(context, "models.html", structures=context.commissionings(), **_needs(context))


@router.get("/models/{structure}")
def registry(context: CurrentRequest, structure: str) -> Response:
    return _page(
        context,
        "registry.html",
        view=StructureView.of(context.structure_status(structure)),
        registry=context.registry(structure),
        progress=context.commissioning(context.structure_status(structure)),
        **_needs(context),
    )


@router.get("/gateways")
def gateways(context: CurrentRequest) -> Response:
    return _page(
        context,
        "gateways.html",
        gateways=views.gateways(context.snapshot),
        fleet=context.fleet(),
        unlisted=views.unlisted(context.snapshot),
        refused=context.snapshot.refused,
    )


@router.get("/docs")
def api_reference(context: CurrentRequest, request: Request) -> Response:
    return _page(context, "api.html", described=request.app.openapi())


@router.get("/login")
def login(context: CurrentRequest) -> Response:
    """Whoever is not logged in gets the form instead, as on every page."""
    return RedirectResponse("/")


@router.get("/manage")
def manage(context: AdministratorsRequest) -> Response:
    return _page(
        context,
        "manage.html",
        entries=context.database.inventory.entries(),
        recipients=manage_api.recipients(context),
        users=manage_api.users(context),
        deeds=manage_api.audit(context),
        settings=context.settings,
        kinds=get_args(Kind),
    )


@router.get("/manage/{structure}")
def manage_structure(context: AdministratorsRequest, structure: str) -> Response:
    if (entry := context.database.inventory.entries(structure).get(structure)) is None:
        raise HTTPException(404, "no such structure")
    known = next((current for current in context.snapshot.everything() if current.structure.id == structure), None)
    spans = spans_of(known._replace(entry=entry), None) if known else []
    return _page(context, "manage_structure.html", entry=entry, spans=spans, deeds=manage_api.audit(context, structure))


@router.get("/charts/structures/{structure}")
def history_charts(context: CurrentRequest, structure: str, days: Days = 14) -> Response:
    period_ns = context.period_ns(structure, None, None, days)
    cases = context.database.cases.during(structure, *period_ns)
    return _json(charts.history(charts.History.of(context.database, structure, period_ns, cases)))


@router.get("/charts/structures/{structure}/nodes/{node}")
def live_charts(context: CurrentRequest, structure: str, node: str) -> Response:
    signal = signals.latest(context.database, structure, node, context.model(structure))
    return _json(charts.live(signal) if signal else {})


@router.get("/charts/alarms/{alarm}")
def alarm_charts(context: CurrentRequest, alarm: str) -> Response:
    case = context.case(alarm)
    return _json(charts.of_alarm(context.database, case))


@router.get("/static/{name}")
def static(name: str) -> Response:
    if (content := static_file(name)) is None:
        raise HTTPException(404, "no such file")
    media_type = "text/css" if name.endswith(".css") else "text/javascript"
    return Response(content, media_type=media_type, headers={"Cache-Control": "max-age=600"})
