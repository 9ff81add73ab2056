"""Making an action happen once, however often its request is repeated with the same `Idempotency-Key`."""

import asyncio
from collections.abc import Awaitable, Callable
from typing import NamedTuple

from fastapi import Request, Response

from spanward_cloud.console.guard import token_of

_MOST_REMEMBERED = 200


class _Answer(NamedTuple):
    content: bytes
    status_code: int
    headers: dict[str, str]


class Once:
    """A repeat waits for the first request, and gets its answer if that succeeded."""

    def __init__(self) -> None:
        self._answers: dict[tuple[str, ...], asyncio.Future[_Answer | None]] = {}

    async def __call__(self, request: Request, call_next: Callable[[Request], Awaitable[Response]]) -> Response:
        given = request.headers.get("idempotency-key")
        if not given or request.method in ("GET", "HEAD") or request.url.path == "/api/session":
            return await call_next(request)
        key = token_of(request), request.method, request.url.path, given
        while key in self._answers:
            if answer := await asyncio.shield(self._answers[key]):
                return Response(*answer)
        outcome = self._answers[key] = asyncio.get_running_loop().create_future()
        answer = None
        try:
            response = await call_next(request)
            content = b"".join([part async for part in response.body_iterator])  # type: ignore[attr-defined]
            answer = _Answer(content, response.status_code, dict(response.headers))
            return Response(*answer)
        finally:
            has_succeeded = answer is not None and answer.status_code < 300
            outcome.set_result(answer if has_succeeded else None)
            if not has_succeeded:
                self._answers.pop(key, None)
            elif len(self._answers) > _MOST_REMEMBERED:
                del self._answers[next(iter(self._answers))]
