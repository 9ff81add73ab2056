"""The console's routes. It only reads."""

from collections.abc import Awaitable, Callable
from contextlib import closing
from pathlib import Path
from typing import Any

import msgspec
from fastapi import FastAPI, HTTPException, Request, Response
from fastapi.middleware.trustedhost import TrustedHostMiddleware
from fastapi.responses import HTMLResponse

from spanward_cloud.board import Board
from spanward_cloud.console import charts, pages
from spanward_cloud.monitor import Status
from spanward_cloud.store.record import Record

_ASSETS = {"style.css": "text/css"} | dict.fromkeys(("plotly.min.js", "charts.js", "live.js"), "text/javascript")
_POLICY = "default-src 'self'; style-src 'self' 'unsafe-inline'; img-src 'self' data:; frame-ancestors 'none'"
_SURVEYS_SHOWN = 500
_ALARMS_SHOWN = 20


def make_app(board: Board, folder: Path) -> FastAPI:
    app = FastAPI(title="Spanward", docs_url=None, redoc_url=None)
    # Any other name for this machine would be a web page borrowing the operator's browser.
    app.add_middleware(TrustedHostMiddleware, allowed_hosts=["127.0.0.1", "localhost"])

    @app.middleware("http")
    async def restrict(request: Request, answer: Callable[[Request], Awaitable[Response]]) -> Response:
        response = await answer(request)
        response.headers["Content-Security-Policy"] = _POLICY
        return response

    def chosen(structure: str | None) -> Status | None:
        """By default, the worst."""
        status = next((status for status in board.statuses if structure in (None, status.structure)), None)
        if structure and status is None:
            raise HTTPException(404, "no such structure")
        return status

    def view(structure: str | None) -> dict[str, Any]:
        values: dict[str, Any] = {"board": board, "problems": dict(board.problems), "figures": {}}
        if status := chosen(structure):
            with closing(Record(folder)) as record:
                alarms = record.alarms(status.structure, _ALARMS_SHOWN)
                values |= {"alarms": alarms, "missing": record.missing_frames(status.structure)}
                if assessments := record.latest_assessments(status.structure, _SURVEYS_SHOWN):
                    values["figures"] = {
                        "evidence": charts.evidence_chart(assessments, alarms),
                        "changes": charts.changes_chart(assessments),
                    }
        return values | {"status": status}

    @app.get("/", include_in_schema=False)
    def page(structure: str | None = None) -> HTMLResponse:
        chosen(structure)
        return HTMLResponse(pages.render("console.html"))

    @app.get("/live", include_in_schema=False)
    def live(structure: str | None = None) -> dict[str, Any]:
        values = view(structure)
        parts = {part: pages.render(f"{part}.html", **values) for part in ("fleet", "summary", "details")}
        return {"parts": parts, "figures": values["figures"]}

    @app.get("/static/{name}", include_in_schema=False)
    def static(name: str) -> Response:
        if name not in _ASSETS:
            raise HTTPException(404)
        return Response(pages.asset(name), media_type=_ASSETS[name])

    @app.get("/api/structures")
    def structures() -> list[dict[str, Any]]:
        """Every structure, worst first, with its state, nodes and open alarms."""
        return [msgspec.to_builtins(s) | {"alarms": [alarm.public() for alarm in s.alarms]} for s in board.statuses]

    @app.get("/api/gateways")
    def gateways() -> dict[str, Any]:
        """What each gateway last reported."""
        return msgspec.to_builtins(board.gateways)

    return app
