"""The parts of the config file that more than one role reads."""

import ipaddress
import os
from pathlib import Path
from typing import Annotated, Literal
from zoneinfo import ZoneInfo

import msgspec

from spanward.errors import InputError
from spanward.names import Id

Positive = Annotated[float, msgspec.Meta(gt=0, le=1e12)]
Port = Annotated[int, msgspec.Meta(ge=1, le=65535)]
Host = Annotated[str, msgspec.Meta(pattern=r"\A[A-Za-z0-9_.:-]{1,253}\Z")]
FRESH_S = 1800.0  # Green needs judged data that is no older, beyond its node's duty cycle.


class Settings(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """Base of every config table: an unknown key is an error."""


class Broker(Settings, frozen=True):
    host: Host = "127.0.0.1"
    port: Port | None = None  # None means MQTT's standard port, with or without TLS.
    tls: bool | None = None  # None means TLS, unless the broker is on this machine and no certificate is named.
    ca_file: Path | None = None  # None means the system's certificate authorities.
    credentials_dir: Path | None = None  # holds <user>.password for each user, as `spanward init` writes it
    username: str | None = None
    password_file: Path | None = None
    password_env: str | None = None
    cert_file: Path | None = None
    key_file: Path | None = None
    version: Literal[3, 5] = 5

    def __post_init__(self) -> None:
        if (self.password_file or self.password_env) and not self.username:
            raise ValueError("a password needs a username")
        if self.username and self.credentials_dir:
            raise ValueError("give username or credentials_dir, not both")
        if self.key_file and not self.cert_file:
            raise ValueError("key_file needs cert_file")
        if self.tls is False and (self.ca_file or self.cert_file):
            raise ValueError("ca_file and cert_file need TLS: remove tls = false")

    @property
    def uses_tls(self) -> bool:
        return bool(self.ca_file or self.cert_file or not is_loopback(self.host)) if self.tls is None else self.tls

    @property
    def address(self) -> tuple[str, int]:
        return self.host, self.port or (8883 if self.uses_tls else 1883)

    def login(self, user: str) -> tuple[str | None, str | None]:
        """The name and password with which `user`, one of `wire.users`, connects."""
        if self.credentials_dir:
            return user, read_secret(self.credentials_dir / f"{user}.password", None)
        return self.username, read_secret(self.password_file, self.password_env)


class Structure(Settings, frozen=True):
    id: Id
    name: str = ""
    gateway: Id | None = None
    cloud: Id | None = None
    model: Path | None = None
    nodes: tuple[Id, ...] = ()
    silence_s: Positive = 120.0
    fresh_s: Positive = FRESH_S
    every_min: Annotated[float, msgspec.Meta(ge=0, le=1e5)] = 0.0  # From one record to the next. 0 learns it.
    record_min: Annotated[float, msgspec.Meta(gt=0, le=1e5)] = 10.0  # With `every_min`, the length of a record.
    timezone: str = "UTC"  # That of its reports.
    tell_after_h: Positive = 24.0
    spans_m: tuple[Positive, ...] = ()
    positions_m: dict[Id, Annotated[float, msgspec.Meta(ge=0, le=1e6)]] = {}  # each node's place along the deck
    edges: dict[Id, Literal["left", "right"]] = {}  # each node's edge, looking along the deck
    latitude: Annotated[float, msgspec.Meta(ge=-90, le=90)] | None = None
    longitude: Annotated[float, msgspec.Meta(ge=-180, le=180)] | None = None

    def __post_init__(self) -> None:
        if (self.latitude is None) != (self.longitude is None):
            raise ValueError("latitude and longitude go together")
        try:
            ZoneInfo(self.timezone)
        except ValueError, LookupError, OSError:
            raise ValueError(f"the time zone '{self.timezone:.40}' is not one such as Europe/Rome") from None
        for node, position_m in self.positions_m.items():
            if self.spans_m and position_m > sum(self.spans_m):
                raise ValueError(f"node {node} at {position_m:g} m is past the end of the {sum(self.spans_m):g} m deck")

    @property
    def title(self) -> str:
        return self.name or self.id


def is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"


def read_secret(file: Path | None, variable: str | None) -> str | None:
    """The secret in a file or an environment variable. It is never in the config, which gets copied and shown."""
    if file:
        secret, remedy = file.read_text("utf-8-sig", "replace"), f"{file} must hold"
    elif variable:
        secret, remedy = os.environ.get(variable, ""), f"set the environment variable {variable} to"
    else:
        return None
    if not (secret.strip() and secret.strip().isprintable()):
        raise InputError(f"{remedy} the secret, on one line")
    return secret.strip()
