"""The console put together: every request is screened, and every error says its cause."""

import sqlite3
from collections.abc import Awaitable, Callable
from importlib.metadata import version
from pathlib import Path

from fastapi import FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.middleware.gzip import GZipMiddleware
from fastapi.responses import HTMLResponse, JSONResponse
from starlette.exceptions import HTTPException

from spanward.errors import InputError
from spanward_cloud.console import api, guard, manage_api, registry_api, report_api, routes
from spanward_cloud.console.once import Once
from spanward_cloud.console.pages import PAGES
from spanward_cloud.lifecycle import Forbidden
from spanward_cloud.models.cache import ModelCache
from spanward_cloud.settings import CloudSettings
from spanward_cloud.status.snapshot import StatusSnapshot

_ABOUT = "Times are UTC. Once there are users, send `Authorization: Bearer` with a token from `spanward user token`."
_ABOUT += " A write that is repeated with the same `Idempotency-Key` header happens once."


def make_app(settings: CloudSettings, snapshot: StatusSnapshot, models: ModelCache, folder: Path) -> FastAPI:
    app = FastAPI(title="Spanward", version=version("spanward"), description=_ABOUT, docs_url=None, redoc_url=None)
    app.state.snapshot, app.state.models, app.state.folder = snapshot, models, folder
    app.state.settings = settings
    app.state.exposed, app.state.throttle = settings.console_is_exposed, guard.LoginThrottle()
    for module in (api, report_api, registry_api, manage_api, routes):
        app.include_router(module.router)
    app.middleware("http")(Once())
    app.add_middleware(GZipMiddleware, compresslevel=1)
    hosts = {"127.0.0.1", "localhost", "::1", settings.console_host, settings.console_name or "localhost"}

    @app.middleware("http")
    async def restrict(request: Request, call_next: Callable[[Request], Awaitable[Response]]) -> Response:
        try:
            guard.screen(request, hosts, settings.console_url)
            response = await call_next(request)
        except HTTPException as error:
            response = JSONResponse({"detail": error.detail}, error.status_code)
        response.headers.update(guard.HEADERS)
        response.headers.setdefault("Cache-Control", "no-store")
        return response

    for kind in (HTTPException, RequestValidationError, InputError, sqlite3.DatabaseError):
        app.add_exception_handler(kind, _explain)
    return app


def _explain(request: Request, error: Exception) -> Response:
    request.app.state.snapshot.note_error(error)
    headers = None
    if isinstance(error, HTTPException):
        status, detail, headers = error.status_code, error.detail, error.headers
    elif isinstance(error, RequestValidationError):  # The input is left out: it may be a password.
        status, detail = 422, "; ".join(f"{problem['loc'][-1]}: {problem['msg']}" for problem in error.errors())
    elif isinstance(error, InputError):
        status, detail = 409 if isinstance(error, Forbidden) else 422, str(error)
    else:
        status, detail = 503, f"the database cannot be used ({error})"
    # A link to a download is followed like one to a page.
    if request.url.path.startswith(("/api/", "/charts/")) and "text/html" not in request.headers.get("accept", ""):
        return JSONResponse({"detail": detail}, status, headers)
    return HTMLResponse(PAGES.render("login.html" if status == 401 else "error.html", detail=detail), status, headers)
