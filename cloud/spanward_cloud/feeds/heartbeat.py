"""Calling an outside address at a steady pace, so that a service there can tell someone when the calls stop.

No call is made while the cloud could not raise an alarm or tell anyone of it.
"""

import http.client
import math
import time
import urllib.request
from urllib.parse import urlsplit

from spanward.errors import InputError
from spanward_cloud.background import Outage
from spanward_cloud.database.database import Database
from spanward_cloud.settings import Heartbeat
from spanward_cloud.status.snapshot import StatusSnapshot

_TIMEOUT_S = 10.0
_BLINDING = "MQTT", "Disk"


class HeartbeatFeed:
    def __init__(self, settings: Heartbeat, snapshot: StatusSnapshot) -> None:
        self._url = settings.address()
        if (parts := urlsplit(self._url)).scheme not in ("http", "https") or not parts.hostname or parts.username:
            raise InputError("the url in [cloud.heartbeat] must look like https://host/path")
        self._every_s, self._snapshot = settings.every_s, snapshot
        self._due_s = -math.inf

    def step(self, _: Database) -> bool:
        is_blind = any(part in _BLINDING or part.startswith("Notification") for part in [*self._snapshot.problems])
        if time.monotonic() >= self._due_s and not (is_blind or self._snapshot.has_stalled):
            self.call()
            self._due_s = time.monotonic() + self._every_s
        return False

    def call(self) -> None:
        try:
            urllib.request.urlopen(self._url, timeout=_TIMEOUT_S).close()
        except (OSError, http.client.HTTPException) as error:  # Its text might repeat the address, which is a secret.
            why = getattr(error, "reason", type(error).__name__)
            raise Outage(f"{urlsplit(self._url).hostname} did not take the heartbeat ({why})") from None
