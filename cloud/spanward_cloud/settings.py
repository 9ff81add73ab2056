"""The [cloud] table of the config file."""

from pathlib import Path
from typing import Annotated, get_args
from urllib.parse import urlencode, urlsplit

from msgspec import Meta

from spanward.errors import InputError
from spanward.monitor.alarms import Kind
from spanward.names import Id
from spanward.settings import Broker, Host, Settings, is_loopback, read_secret


class Service(Settings, frozen=True):
    url: str
    token_env: str | None = None  # The environment variable that holds the secret.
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


class Address(Settings, frozen=True):
    """A URL, which may hold a secret."""

    url: str | None = None
    url_env: str | None = None
    url_file: Path | None = None

    def __post_init__(self) -> None:
        if sum(map(bool, (self.url, self.url_env, self.url_file))) != 1:
            raise ValueError("give one of url, url_env and url_file")

    def address(self) -> str:
        return read_secret(self.url_file, self.url_env) or self.url or ""


class Notify(Address, frozen=True):
    """Its URL is one of Apprise's."""

    kinds: tuple[Kind, ...] = get_args(Kind)
    structures: tuple[Id, ...] = ()  # Empty means all structures.
    repeat_min: Annotated[float, Meta(ge=0, le=1e6)] = 60.0  # 0 means that a notification is never repeated.


class Heartbeat(Address, frozen=True):
    every_s: Annotated[float, Meta(ge=0.1, le=86_400)] = 60.0


class Training(Settings, frozen=True):
    commission_days: Annotated[float, Meta(ge=0, le=400)] = 14.0  # 0 means only on request.
    every_days: Annotated[float, Meta(ge=0, le=4000)] = 7.0  # 0 means only on request.
    cluster: str | None = None  # A Dask scheduler. None means a process on this machine.

    def __post_init__(self) -> None:
        if 0 < self.commission_days < 1.5 or 0 < self.every_days < 1:
            raise ValueError("commission_days must be at least 1.5 and every_days at least 1, or 0 for never")

    @property
    def baseline_days(self) -> float:
        """The number of days that a baseline is learned from, also when it is commissioned on request."""
        return self.commission_days or Training().commission_days


class Archive(Settings, frozen=True):
    bucket: Annotated[str, Meta(pattern=r"\As3://[a-z0-9.-]+(/[\w.-]+)*/?\Z")] | None = None
    endpoint: str | None = None  # None means Amazon's.
    region: Id = "us-east-1"
    keep_days: Annotated[float, Meta(ge=30, le=1e5)] | None = None  # None means for ever.
    keep_results_days: Annotated[float, Meta(ge=60, le=1e5)] | None = None  # Likewise.
    warn_days: Annotated[float, Meta(ge=1, le=1e4)] = 30.0

    def __post_init__(self) -> None:
        url = urlsplit(self.endpoint or "https://s3")
        if url.username or not url.hostname or url.scheme not in ("https", "http" * is_loopback(url.hostname) or None):
            raise ValueError("endpoint must look like https://host:port; http is for this machine only")

    @property
    def bucket_url(self) -> str | None:
        """The bucket's URL as Arrow takes it. The keys come from AWS's standard variables or files."""
        url = urlsplit(self.endpoint or "")
        query = {"region": self.region} | (
            {"scheme": url.scheme, "endpoint_override": url.netloc} if url.netloc else {}
        )
        return self.bucket and f"{self.bucket.rstrip('/')}?{urlencode(query)}"


class CloudSettings(Settings, frozen=True):
    id: Id = "cloud"
    mqtt: Broker | None = None  # None means the broker to which the gateway sends.
    console_host: Host = "127.0.0.1"
    console_port: Annotated[int, Meta(ge=0, le=65535)] = 8750  # 0 takes a free port.
    # The address at which people reach the console.
    console_url: Annotated[str, Meta(pattern=r"\Ahttps?://[A-Za-z0-9_.:\[\]-]+/?\Z")] | None = None
    console_cert_file: Path | None = None
    console_key_file: Path | None = None
    console_proxies: tuple[Host, ...] = ("127.0.0.1", "::1")  # These may say whose request they pass on.
    console_tls: bool = True  # False lets passwords cross the network in clear text, as to a proxy.
    influxdb: Influx | None = None
    grafana: Service | None = None
    notify: tuple[Notify, ...] = ()
    mail: Address | None = None  # An Apprise mailto URL, through which the console's recipients are told.
    heartbeat: Heartbeat | None = None
    training: Training = Training()
    archive: Archive = Archive()

    @property
    def console_name(self) -> str | None:
        return urlsplit(self.console_url).hostname if self.console_url else None

    @property
    def console_is_exposed(self) -> bool:
        """Whether other machines can reach the console, directly or through a proxy."""
        return not (is_loopback(self.console_host) and is_loopback(self.console_name or "localhost"))
