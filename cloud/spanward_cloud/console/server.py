"""Serving the console from a thread. Beyond this machine it needs users and TLS."""

import logging
import socket
import threading
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path

import uvicorn

from spanward.errors import InputError
from spanward.settings import is_loopback
from spanward_cloud.console.app import make_app
from spanward_cloud.database.database import Database
from spanward_cloud.models.cache import ModelCache
from spanward_cloud.settings import CloudSettings
from spanward_cloud.status.snapshot import StatusSnapshot

log = logging.getLogger(__name__)


@contextmanager
def serving(settings: CloudSettings, snapshot: StatusSnapshot, models: ModelCache, folder: Path) -> Iterator[str]:
    """Serve the console while the block runs, and yield its URL."""
    _require_safety(settings, folder)
    host, port, certificate = settings.console_host, settings.console_port, settings.console_cert_file
    config = uvicorn.Config(
        make_app(settings, snapshot, models, folder),
        ssl_certfile=certificate,
        ssl_keyfile=settings.console_key_file,
        forwarded_allow_ips=[*settings.console_proxies],
        log_config=None,
        log_level="warning",
        timeout_graceful_shutdown=2,
    )
    try:
        config.load()
    except OSError as error:
        raise InputError(f"console_cert_file and console_key_file are not a readable PEM pair ({error})") from error
    try:
        listener = socket.create_server((host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET)
    except OSError as error:
        raise InputError(
            f"the console cannot listen on {host} port {port}: set another console_port in [cloud]"
        ) from error
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    server = uvicorn.Server(config)
    thread = threading.Thread(target=server.run, args=([listener],), name="console")
    url = settings.console_url or f"http{'s' * bool(certificate)}://{host}:{listener.getsockname()[1]}"
    log.info("Console at %s", url)
    thread.start()
    try:
        yield url
    finally:
        server.should_exit = True
        thread.join()


def _require_safety(settings: CloudSettings, folder: Path) -> None:
    if not settings.console_is_exposed:
        return
    with closing(Database(folder)) as database:
        if not database.accounts.users():
            raise InputError(
                "the console would be open to the network with no users. Run `spanward user add NAME` first."
            )
    if settings.console_url is None:
        raise InputError("set console_url in [cloud] to the address at which people reach the console")
    protected = settings.console_cert_file or is_loopback(settings.console_host)
    if settings.console_tls and not (protected and settings.console_url.startswith("https:")):
        raise InputError(
            "passwords would cross the network in clear text. Use an https console_url, with console_cert_file and "
            "console_key_file or a proxy on this machine. Behind a proxy elsewhere, set console_tls = false."
        )
