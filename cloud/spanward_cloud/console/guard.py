"""Who may ask what: the Host and CSRF checks, users and roles, and the throttle on logins."""

import threading
import time
from collections.abc import Collection
from urllib.parse import urlsplit

from fastapi import HTTPException, Request

from spanward_cloud.database.accounts import Accounts, Role, User

COOKIE = "spanward_session"
LOCAL = User("(local)", Role.ADMINISTRATOR)  # Whoever is at this machine, until there has been a user.
HEADERS = {
    "Content-Security-Policy": "default-src 'self'; style-src 'self' 'unsafe-inline'; img-src 'self' data:; "
    "frame-ancestors 'none'; base-uri 'none'; form-action 'self'",
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "same-origin",
}
_LARGEST_BODY_BYTES = 64_000
_FREE_TRIES, _FREE_TRIES_UNDER_SUSPICION = 5, 2
_SUSPECT_FROM = {"address": 20, "name": 100}
_MOST_REMEMBERED = 30_000
_LONGEST_WAIT_S = 900.0
_REMEMBERED_S = 4 * 3600.0


def screen(request: Request, hosts: Collection[str], public_url: str | None) -> None:
    """Refuse a request for an unknown host name, and a write that comes from another site or is not small JSON."""
    host = request.headers.get("host", "")
    # Any other name for this machine would be a web page borrowing the operator's browser.
    if host.rpartition("]")[0].lstrip("[") not in hosts and host.partition(":")[0].lower() not in hosts:
        raise HTTPException(400, "the console does not answer to this host name: set console_url in [cloud]")
    if request.method in ("GET", "HEAD"):
        return
    origins = (
        f"http://{host}",
        f"https://{host}",
        public_url and f"{urlsplit(public_url).scheme}://{urlsplit(public_url).netloc}",
    )
    if request.headers.get("origin", origins[0]) not in origins or request.headers.get("sec-fetch-site") in (
        "cross-site",
        "same-site",
    ):
        raise HTTPException(403, "a page from another site may not act here")
    # A form cannot send JSON, and another site's script cannot without asking first.
    if request.method != "DELETE" and not request.headers.get("content-type", "").startswith("application/json"):
        raise HTTPException(415, "send JSON, with Content-Type: application/json")
    if "transfer-encoding" in request.headers or int(request.headers.get("content-length", 0)) > _LARGEST_BODY_BYTES:
        raise HTTPException(413, f"a body needs a Content-Length of at most {_LARGEST_BODY_BYTES}")


def token_of(request: Request) -> str:
    scheme, _, token = request.headers.get("authorization", "").partition(" ")
    return token if scheme.lower() == "bearer" else request.cookies.get(COOKIE, "")


def identify(request: Request, accounts: Accounts) -> User:
    # A proxy on this machine makes everyone look local.
    proxied = any(header in request.headers for header in ("forwarded", "x-forwarded-for", "x-real-ip"))
    if not (request.app.state.exposed or proxied or accounts.are_required()):
        return LOCAL
    user = accounts.bearer(token_of(request), time.time_ns())
    if user is None:
        raise HTTPException(401, "log in, or send Authorization: Bearer and a token", {"WWW-Authenticate": "Bearer"})
    if request.method not in ("GET", "HEAD") and not user.role.includes(Role.OPERATOR):
        raise HTTPException(403, "only an operator may do this")
    return user


class LoginThrottle:
    """Slows the guessing of passwords. Each try counts as a failure until it succeeds.

    Only a name's own failures from an address make it wait there, so nobody can lock anyone else out. Many failures
    from one address, or for one name, only leave fewer free tries.
    """

    def __init__(self) -> None:
        self.lock = threading.Lock()  # It also keeps password hashing, which takes 64 MB, to one at a time.
        self._failures: dict[tuple[str, ...], tuple[int, float]] = {}  # Their count and the last time, oldest first.

    def attempt(self, name: str, address: str, now_s: float) -> None:
        pair, *others = keys = _keys(name, address)
        counts = {
            key: seen[0] if (seen := self._failures.get(key)) and now_s - seen[1] < _REMEMBERED_S else 0 for key in keys
        }
        is_suspect = any(counts[key] >= _SUSPECT_FROM[key[0]] for key in others)
        excess = counts[pair] - (_FREE_TRIES_UNDER_SUSPICION if is_suspect else _FREE_TRIES)
        if (
            excess >= 0
            and (wait_s := self._failures[pair][1] + min(10 << min(excess, 10), _LONGEST_WAIT_S) - now_s) > 0
        ):
            seconds = str(round(wait_s) + 1)
            raise HTTPException(429, f"too many failed logins: try again in {seconds} s", {"Retry-After": seconds})
        for key, count in counts.items():
            self._failures.pop(key, None)
            self._failures[key] = count + 1, now_s
        while len(self._failures) > _MOST_REMEMBERED:
            del self._failures[next(iter(self._failures))]

    def succeeded(self, name: str, address: str) -> None:
        pair, *others = _keys(name, address)
        del self._failures[pair]
        self._failures |= {key: (self._failures[key][0] - 1, self._failures[key][1]) for key in others}


def _keys(name: str, address: str) -> list[tuple[str, ...]]:
    name = name.strip().casefold()
    return [("pair", name, address), ("address", address), ("name", name)]
