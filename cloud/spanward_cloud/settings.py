"""The [cloud] table of the config file."""

import os
from typing import Annotated
from urllib.parse import urlsplit

from msgspec import Meta

from spanward.errors import InputError
from spanward.names import Id
from spanward.settings import Settings


class Service(Settings, frozen=True):
    url: str
    token_env: str | None = None  # the environment variable that holds the secret

    def __post_init__(self) -> None:
        url = urlsplit(self.url)
        if url.scheme not in ("http", "https") or not url.hostname or url.port == 0:
            raise ValueError("url must look like https://host:port")
        if url.username or url.query:
            raise ValueError("url must hold no credentials or query; use token_env")
        if self.token_env and url.scheme == "http" and url.hostname not in ("127.0.0.1", "localhost", "::1"):
            raise ValueError("a token would cross the network in clear text; use an https url")

    def token(self) -> str | None:
        if self.token_env is None:
            return None
        token = os.environ.get(self.token_env, "").strip()
        if not (token and token.isascii() and token.isprintable()):
            raise InputError(f"set the environment variable {self.token_env} to the token for {self.url}")
        return token


class Influx(Service, frozen=True):
    database: Id = "spanward"


class CloudSettings(Settings, frozen=True):
    console_port: Annotated[int, Meta(ge=0, le=65535)] = 8750  # on loopback; 0 takes a free one
    influxdb: Influx | None = None
    grafana: Service | None = None
