"""The pages, and the charts that they load."""

from typing import Any

from fastapi import APIRouter, HTTPException, Request, Response
from fastapi.responses import HTMLResponse, JSONResponse

from spanward.times import FOREVER_NS
from spanward_cloud.console import charts, pages, report, signals, views
from spanward_cloud.console.api import Days, Since, Until
from spanward_cloud.console.desk import AtDesk, Desk
from spanward_cloud.console.guard import LOCAL
from spanward_cloud.console.views import StructureView
from spanward_cloud.store import samples
from spanward_cloud.store.accounts import Role
from spanward_cloud.training.presets import FEWEST_SURVEYS, RECOMMENDED_DAYS, SHORTEST_H

router = APIRouter(include_in_schema=False)

_SCRIPTS = "plotly.min.js", "charts.js", "live.js", "actions.js"
_ASSETS = {"style.css": "text/css"} | dict.fromkeys(_SCRIPTS, "text/javascript")
_EARLIER_ALARMS = 50


def _page(desk: Desk, template: str, **values: Any) -> HTMLResponse:
    live = desk.live_alarms()
    shared = {
        "user": None if desk.user is LOCAL else desk.user,
        "may_act": desk.user.role is Role.OPERATOR,
        "problems": dict(desk.board.problems),
        "live_alarms": live,
        "calling": sum(alarm.needs_attention for alarm in live),
    }
    return HTMLResponse(pages.render(template, **shared, **values))


def _earlier(desk: Desk, structure: str | None) -> list[views.AlarmView]:
    return desk.alarms([c for c in desk.record.cases.during(structure, 0, FOREVER_NS, _EARLIER_ALARMS) if c.is_over])


@router.get("/")
def fleet(desk: AtDesk) -> Response:
    return _page(desk, "fleet.html", fleet=desk.fleet())


@router.get("/structures/{structure}")
def structure(desk: AtDesk, structure: str, days: Days = 14, node: str | None = None) -> Response:
    view = StructureView.of(desk.standing(structure))
    suspect = min(view.nodes, key=lambda each: (each.state != "suspect", each.state != "working"), default=None)
    return _page(
        desk,
        "structure.html",
        it=view,
        days=days,
        node=next((each.node for each in view.nodes if each.node == node), suspect and suspect.node),
        tallies=samples.tallies(desk.record, structure, 0, FOREVER_NS),
        maintenance=desk.maintenance(structure),
        earlier=_earlier(desk, structure),
    )


@router.get("/structures/{structure}/report")
def period(desk: AtDesk, structure: str, since: Since = None, until: Until = None, days: Days = 30) -> Response:
    period_ns = desk.period_ns(structure, since, until, days)
    return _page(desk, "report.html", **report.page_values(desk.record, desk.standing(structure).structure, *period_ns))


@router.get("/alarms")
def alarms(desk: AtDesk) -> Response:
    return _page(desk, "alarms.html", earlier=_earlier(desk, None))


@router.get("/alarms/{alarm}")
def alarm(desk: AtDesk, alarm: str) -> Response:
    story = desk.story(alarm)
    return _page(desk, "alarm.html", alarm=story.alarm, history=story.history)


@router.get("/models")
def models(desk: AtDesk) -> Response:
    days = desk.training.commission_days
    needs = {"fewest": FEWEST_SURVEYS, "shortest_h": SHORTEST_H, "recommended_days": days or RECOMMENDED_DAYS}
    return _page(desk, "models.html", structures=desk.commissioning(), automatic=bool(days), **needs)


@router.get("/models/{structure}")
def registry(desk: AtDesk, structure: str) -> Response:
    return _page(desk, "registry.html", it=StructureView.of(desk.standing(structure)), own=desk.registry(structure))


@router.get("/gateways")
def gateways(desk: AtDesk) -> Response:
    return _page(
        desk, "gateways.html", gateways=views.gateways(desk.board), fleet=desk.fleet(), refused=desk.board.refused
    )


@router.get("/docs")
def api_reference(desk: AtDesk, request: Request) -> Response:
    return _page(desk, "api.html", paths=request.app.openapi()["paths"])


@router.get("/charts/structures/{structure}")
def history_charts(desk: AtDesk, structure: str, days: Days = 14) -> Response:
    period_ns = desk.period_ns(structure, None, None, days)
    return JSONResponse(
        charts.history(desk.summaries(structure, *period_ns), desk.record.cases.during(structure, *period_ns))
    )


@router.get("/charts/structures/{structure}/nodes/{node}")
def live_charts(desk: AtDesk, structure: str, node: str) -> Response:
    signal = signals.latest(desk.record, structure, node, desk.model(structure))
    return JSONResponse(charts.live(signal) if signal else {})


@router.get("/charts/alarms/{alarm}")
def alarm_charts(desk: AtDesk, alarm: str) -> Response:
    case = desk.case(alarm)
    return JSONResponse(charts.of_alarm(desk.record, case))


@router.get("/static/{name}")
def static(name: str) -> Response:
    if name not in _ASSETS:
        raise HTTPException(404, "no such file")
    return Response(pages.asset(name), media_type=_ASSETS[name], headers={"Cache-Control": "max-age=600"})
