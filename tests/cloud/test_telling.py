"""Notifications and reports reach real servers, once."""

import email
import email.policy
import ssl
import time

import pytest
from aiosmtpd.controller import Controller
from aiosmtpd.smtp import AuthResult

from clouds import HOSTILE, Cloud, ask
from services import Site, Webhook, eventually, free_port
from spanward.settings import Structure
from spanward.times import DAY_NS
from spanward_cli.site import certificates
from spanward_cloud.background import Outage
from spanward_cloud.console.letters import write_letter
from spanward_cloud.feeds.mail import Mail
from spanward_cloud.feeds.notify import Notifier
from spanward_cloud.models.cache import ModelCache
from spanward_cloud.settings import Address, Notify


@pytest.fixture
def tls(tmp_path, monkeypatch):
    """A server's context, whose authority the clients trust."""
    key, certificate = tmp_path / "key", tmp_path / "crt"
    certificates.issue(certificates.authority(tmp_path / "ca.key", tmp_path / "ca.crt"), "127.0.0.1", key, certificate)
    for name in ("REQUESTS_CA_BUNDLE", "SSL_CERT_FILE"):
        monkeypatch.setenv(name, str(tmp_path / "ca.crt"))
    context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    context.load_cert_chain(certificate, key)
    return context


class Inbox(list):
    async def handle_DATA(self, server, session, envelope):
        self.append((envelope.rcpt_tos, email.message_from_bytes(envelope.content, policy=email.policy.default)))
        return "250 OK"

    def subjects(self):
        return [(to, message["Subject"]) for (to,), message in self]


@pytest.fixture
def smtp(tls, tmp_path):
    """A server that wants STARTTLS and a password: its account, and what it has taken."""

    def check(server, session, envelope, mechanism, given):
        return AuthResult(success=given.password == b"secret")

    server = Controller(
        inbox := Inbox(),
        "127.0.0.1",
        free_port(),
        tls_context=tls,
        require_starttls=True,
        authenticator=check,
        auth_required=True,
    )
    server.start()
    url = f"mailtos://cloud:secret@127.0.0.1:{server.port}?from=cloud@example.org&mode=starttls"
    (tmp_path / "mail.url").write_text(url)
    yield Address(url_file=tmp_path / "mail.url"), inbox
    server.stop()


def test_alarms_and_scheduled_reports_are_mailed_once_to_whom_they_concern(tmp_path, smtp):
    def step(later_days=0):
        models = ModelCache(tmp_path / "models", {})
        mail = Mail(account, None, lambda *asked: write_letter(cloud.snapshot, models, *asked))  # As after a restart.
        mail.tell_alarms(cloud.database)
        mail.send_reports(cloud.database, time.time_ns() + later_days * DAY_NS)

    (account, inbox), cloud = smtp, Cloud(tmp_path, structures=[Structure("a", "North"), Structure("b", HOSTILE)])
    with cloud.console(mail=account) as url:
        for address, wishes in {
            "duty@example.org": {"kinds": ["structural"], "reports": "weekly"},
            "owner@example.org": {"kinds": ["structural"], "structures": ["b"], "reports": "monthly"},
        }.items():
            assert ask(f"{url}/api/recipients", {"address": address} | wishes)[0] == 204
        assert ask(f"{url}/api/recipients", {"address": "a@example.org&bcc=b@example.org"})[0] == 422
        assert ask(f"{url}/api/recipients/2/test", {})[0] == 204
    step()
    cloud.raise_alarm()
    step()
    step()
    assert inbox.subjects() == [
        ("owner@example.org", "Spanward: a test"),
        ("duty@example.org", "ALARM: North, structural"),
    ]
    inbox.clear()
    step(32)
    step(32)
    assert [(to, subject[:13]) for to, subject in inbox.subjects()] == [
        ("duty@example.org", "Report on the"),
        ("owner@example.org", "Report on =cm"),
    ]
    assert [message.get_body().get_content_type() for _, message in inbox] == ["text/plain"] * 2
    attached = next(inbox[1][1].iter_attachments()).get_payload(decode=True)
    assert (b"Recommended action" in attached, b"<img src=x" in attached) == (True, False)


def test_a_webhook_is_told_over_tls_and_only_if_it_is_trusted(tmp_path, tls, monkeypatch):
    webhook, cloud = Webhook(), Cloud(tmp_path)
    webhook.socket = tls.wrap_socket(webhook.socket, server_side=True)
    notifier = Notifier.of(Notify(f"jsons://127.0.0.1:{webhook.server_port}/"), None)
    cloud.raise_alarm()
    with webhook:
        with monkeypatch.context() as distrusting, pytest.raises(Outage):
            distrusting.delenv("REQUESTS_CA_BUNDLE")
            notifier.step(cloud.database)
        notifier.step(cloud.database)
    assert webhook.titles("/") == ["ALARM: a, structural"]


def test_an_outage_that_came_and_went_is_told_late_and_a_slow_webhook_is_told_once(tmp_path, webhook):
    cloud, notifier = Cloud(tmp_path), Notifier.of(Notify(f"json://127.0.0.1:{webhook.server_port}/"), None)
    notifier.step(cloud.database)
    webhook.working = False
    cloud.tick(200, "The broker cannot be reached")
    with pytest.raises(Outage):
        notifier.step(cloud.database, cloud.now_ns + DAY_NS)
    assert cloud.tick(60) == []
    webhook.working, webhook.delay_s = True, 4.5
    for _ in range(2):
        notifier.step(cloud.database, cloud.now_ns + DAY_NS)
    assert webhook.titles("/") == ["Came and went: All structures, link"]


def test_the_daemon_mails_an_alarm_to_a_recipient_who_was_added_while_it_ran(tmp_path, smtp, mosquitto):
    (_, inbox), site = smtp, Site(tmp_path, mosquitto, 'cloud.mail.url_file = "mail.url"', "a")
    Cloud(site.data).raise_alarm("impact")
    with site.cloud:
        wishes = {"address": "duty@example.org", "kinds": ["impact"]}
        assert eventually(lambda: ask(f"{site.console}/api/recipients", wishes))[0] == 204
        assert eventually(inbox.subjects, 30) == [("duty@example.org", "ALARM: <i>North</i> & south, impact")]
