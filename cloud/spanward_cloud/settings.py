"""The [cloud] table of the config file."""

from pathlib import Path
from typing import Annotated
from urllib.parse import urlsplit

from msgspec import Meta

from spanward.errors import InputError
from spanward.names import Id
from spanward.settings import Broker, Settings, is_loopback, read_secret


class Service(Settings, frozen=True):
    url: str
    token_env: str | None = None  # the environment variable that holds the secret
    token_file: Path | None = None

    def __post_init__(self) -> None:
        url = urlsplit(self.url)
        if url.scheme not in ("http", "https") or not url.hostname or url.port == 0:
            raise ValueError("url must look like https://host:port")
        if url.username or url.query:
            raise ValueError("url must hold no credentials or query; use token_env")
        if (self.token_env or self.token_file) and url.scheme == "http" and not is_loopback(url.hostname):
            raise ValueError("a token would cross the network in clear text; use an https url")

    def token(self) -> str | None:
        token = read_secret(self.token_file, self.token_env)
        if token and not token.isascii():
            raise InputError(f"the token for {self.url} must be ASCII")
        return token


class Influx(Service, frozen=True):
    database: Id = "spanward"


class CloudSettings(Settings, frozen=True):
    mqtt: Broker | None = None  # None: where the gateway sends
    console_port: Annotated[int, Meta(ge=0, le=65535)] = 8750  # on loopback; 0 takes a free one
    influxdb: Influx | None = None
    grafana: Service | None = None
