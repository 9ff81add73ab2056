"""Sending a message to one Apprise URL."""

import logging
from urllib.parse import quote

import apprise
from apprise.attachment.memory import AttachMemory

from spanward.errors import InputError
from spanward.settings import is_loopback
from spanward_cloud.settings import Address

logging.getLogger("apprise").setLevel(logging.CRITICAL)  # It would log addresses, which hold secrets.

_PATIENCE_S = 30.0  # A service that has taken a message and is slow to say so would otherwise get it again.


class Sender:
    def __init__(self, settings: Address, table: str, to: str | None = None) -> None:
        """`table` names the settings in errors. With `to`, the URL is a mail account, and that is who gets the mail."""
        url = settings.address()
        if to and not url.startswith(("mailto://", "mailtos://")):
            raise InputError(f"the url in {table} must be a mail account, such as mailtos://user:password@example.org")
        service = apprise.Apprise.instantiate(f"{url}{'&' if '?' in url else '?'}to={quote(to)}" if to else url)
        if service is None:
            raise InputError(f"a url in {table} is not one that Apprise knows; see github.com/caronc/apprise/wiki")
        local = is_loopback(str(service.host or ""))
        if settings.url and (service.password or not local):
            raise InputError(f"a url in {table} may hold a secret: give it through url_file or url_env")
        if service.password and service.protocol and not (service.secure or local):
            raise InputError(f"a url in {table} would send its password in clear text: use its secure scheme")
        service.socket_read_timeout = max(service.socket_read_timeout, _PATIENCE_S)
        self.name = str(service.service_name)
        self._apprise = apprise.Apprise(service)

    def send(
        self,
        title: str,
        body: str,
        kind: apprise.NotifyType = apprise.NotifyType.INFO,
        page: tuple[str, bytes] | None = None,
    ) -> bool:
        """Returns whether the service took it. `page` is the name and content of an HTML file to attach."""
        attached = AttachMemory(page[1], page[0], "text/html") if page else None
        # Saying that it is text has Apprise escape it for services that take HTML or Markdown.
        text = apprise.NotifyFormat.TEXT
        return bool(self._apprise.notify(body, " ".join(title.split()), kind, body_format=text, attach=attached))
