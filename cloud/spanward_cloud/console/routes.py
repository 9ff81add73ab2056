"""The pages, and the charts that they load."""

from typing import Any

from fastapi import APIRouter, HTTPException, Request, Response
from fastapi.responses import HTMLResponse, JSONResponse

from spanward.learning.presets import FEWEST_INTERVALS, RECOMMENDED_DAYS, SHORTEST_H
from spanward.times import FOREVER_NS
from spanward_cloud.archive import gaps
from spanward_cloud.console import charts, report, signals, views
from spanward_cloud.console.api import Days, Since, Until
from spanward_cloud.console.context import CurrentRequest, RequestContext
from spanward_cloud.console.guard import LOCAL
from spanward_cloud.console.pages import PAGES, static_file
from spanward_cloud.console.views import StructureView
from spanward_cloud.database.accounts import Role

router = APIRouter(include_in_schema=False)

_EARLIER_ALARMS = 50


def _page(context: RequestContext, template: str, **values: Any) -> HTMLResponse:
    live = context.live_alarms()
    shared = {
        "user": None if context.user is LOCAL else context.user,
        "may_act": context.user.role is Role.OPERATOR,
        "problems": dict(context.snapshot.problems),
        "live_alarms": live,
        "calling": sum(alarm.needs_attention for alarm in live),
    }
    return HTMLResponse(PAGES.render(template, **shared, **values))


def _earlier_alarms(context: RequestContext, structure: str | None) -> list[views.AlarmView]:
    return context.alarms(
        [c for c in context.database.cases.during(structure, 0, FOREVER_NS, _EARLIER_ALARMS) if c.is_over]
    )


@router.get("/")
def fleet(context: CurrentRequest) -> Response:
    return _page(context, "fleet.html", fleet=context.fleet())


@router.get("/structures/{structure}")
def structure(context: CurrentRequest, structure: str, days: Days = 14, node: str | None = None) -> Response:
    view = StructureView.of(context.structure_status(structure))
    suspect = min(
        view.nodes, key=lambda node_view: (node_view.state != "suspect", node_view.state != "working"), default=None
    )
    return _page(
        context,
        "structure.html",
        view=view,
        days=days,
        node=next((node_view.node for node_view in view.nodes if node_view.node == node), suspect and suspect.node),
        tallies=gaps.tallies(context.database, structure, 0, FOREVER_NS),
        maintenance=context.maintenance(structure),
        earlier=_earlier_alarms(context, structure),
    )


@router.get("/structures/{structure}/report")
def period(
    context: CurrentRequest, structure: str, since: Since = None, until: Until = None, days: Days = 30
) -> Response:
    period_ns = context.period_ns(structure, since, until, days)
    return _page(
        context,
        "report.html",
        **report.page_values(context.database, context.structure_status(structure).structure, *period_ns),
    )


@router.get("/alarms")
def alarms(context: CurrentRequest) -> Response:
    return _page(context, "alarms.html", earlier=_earlier_alarms(context, None))


@router.get("/alarms/{alarm}")
def alarm(context: CurrentRequest, alarm: str) -> Response:
    story = context.story(alarm)
    return _page(context, "alarm.html", alarm=story.alarm, history=story.history)


@router.get("/models")
def models(context: CurrentRequest) -> Response:
    days = context.training.commission_days
    needs = {"fewest": FEWEST_INTERVALS, "shortest_h": SHORTEST_H, "recommended_days": days or RECOMMENDED_DAYS}
    return _page(context, "models.html", structures=context.commissioning(), automatic=bool(days), **needs)


@router.get("/models/{structure}")
def registry(context: CurrentRequest, structure: str) -> Response:
    return _page(
        context,
        "registry.html",
        view=StructureView.of(context.structure_status(structure)),
        registry=context.registry(structure),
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
    return _page(context, "api.html", paths=request.app.openapi()["paths"])


@router.get("/charts/structures/{structure}")
def history_charts(context: CurrentRequest, structure: str, days: Days = 14) -> Response:
    period_ns = context.period_ns(structure, None, None, days)
    return JSONResponse(
        charts.history(context.summaries(structure, *period_ns), context.database.cases.during(structure, *period_ns))
    )


@router.get("/charts/structures/{structure}/nodes/{node}")
def live_charts(context: CurrentRequest, structure: str, node: str) -> Response:
    signal = signals.latest(context.database, structure, node, context.model(structure))
    return JSONResponse(charts.live(signal) if signal else {})


@router.get("/charts/alarms/{alarm}")
def alarm_charts(context: CurrentRequest, alarm: str) -> Response:
    case = context.case(alarm)
    return JSONResponse(charts.of_alarm(context.database, case))


@router.get("/static/{name}")
def static(name: str) -> Response:
    if (content := static_file(name)) is None:
        raise HTTPException(404, "no such file")
    media_type = "text/css" if name.endswith(".css") else "text/javascript"
    return Response(content, media_type=media_type, headers={"Cache-Control": "max-age=600"})
