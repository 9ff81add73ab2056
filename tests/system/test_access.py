"""A site as `spanward init` writes it, on real mosquitto."""

import time
from datetime import timedelta

import pytest
from cryptography import x509
from msgspec.structs import replace

import stories
from services import Daemon, Mosquitto, eventually, free_port, spanward, spanward_json
from spanward.model import model_file
from spanward.settings import Broker
from spanward.wire import signing, topics, users
from spanward.wire.client import Link
from spanward.wire.frames import Frame, encode_frame
from spanward_cli.config import load_config
from spanward_cli.site import certificates

pytestmark = pytest.mark.programs


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    folder, port = tmp_path_factory.mktemp("a site"), free_port()
    spanward("init", folder, "--port", port, "--structure", "north:n1,n2", "--structure", "south:s1")
    config = folder / "site.toml"
    config.write_text(
        config.read_text().replace('id = "south"\ngateway = "gateway"', 'id = "south"\ngateway = "other"')
    )
    assert spanward_json("init", folder)["new_users"] == ["uplink-other", "intake-other"]
    with Mosquitto(folder / "broker", port) as broker, Daemon("gateway", config) as gateway:
        gateway.wait_for_links(2)
        yield load_config(config), folder, broker, gateway
        secrets = [file.read_text().strip() for file in (folder / "secrets").iterdir()]
        assert not any(secret in text for secret in secrets for text in (broker.log, gateway.log, config.read_text()))


def frame_of(node):
    return encode_frame(Frame(1, 0, stories.trace([0.0] * 100, node=node), held=True))


def test_secrets_are_private_and_the_broker_listens_on_loopback(site):
    _, folder, _, _ = site
    private = [*folder.rglob("*.key"), *folder.rglob("*.password"), folder / "broker" / "passwords"]
    assert {file.stat().st_mode & 0o777 for file in private} == {0o600}
    assert " 127.0.0.1\n" in (folder / "broker" / "mosquitto.conf").read_text()


def test_doctor_passes_and_disturbs_nobody(site):
    _, folder, _, gateway = site
    assert "with TLS" in spanward("doctor", "--config", folder / "site.toml").stdout
    assert "dropped the connection" not in gateway.log


def test_a_wrong_or_missing_password_is_refused(site, tmp_path, caplog):
    config, _, broker, _ = site
    (tmp_path / "cloud.password").write_text("guess")
    for folder, complaint in ((tmp_path, "does not let in user cloud: check its password"), (None, "no username")):
        with Link(replace(config.mqtt, credentials_dir=folder), users.CLOUD) as link:
            eventually(lambda: complaint in caplog.text)  # noqa: B023
            assert link.connections == 0
    assert "not authorised" in broker.log


@pytest.mark.parametrize(
    ("change", "why"), [({"ca_file": None, "tls": True}, "issuer"), ({"host": "localhost"}, "mismatch")]
)
def test_an_untrusted_certificate_is_refused(site, change, why):
    with Link(replace(site[0].mqtt, **change), users.CLOUD) as link:
        assert "certificate that is not trusted" in eventually(lambda: link.problem)
        assert (why in link.problem, link.connections) == (True, 0)


def test_a_node_can_speak_only_as_itself(site, caplog):
    config, _, _, gateway = site
    with Link(
        config.mqtt, users.node("north", "n1"), [topics.receipt("north", "+"), topics.receipt("north", "n1")]
    ) as link:
        link.ready.wait()
        link.publish(topics.frame("north", "n2"), frame_of("n2"), qos=1)
        link.publish(topics.frame("north", "n1"), frame_of("n2"))
        link.publish(topics.frame("north", "n1"), frame_of("n1"))
        assert {message.topic for message in eventually(link.take)} == {topics.receipt("north", "n1")}
    assert "n2/frame' (1 so far): the broker does not let n1@north publish there" in caplog.text
    assert "node n1 is posing as node n2" in gateway.log


def test_a_gateway_can_speak_only_for_its_structures(site):
    with Link(site[0].mqtt, users.uplink("other")) as link:
        link.ready.wait()
        for topic in (topics.report("north"), topics.status("gateway"), topics.model("south"), topics.report("south")):
            link.publish(topic, b"x", qos=1).wait_for_publish()
        assert link.refusals.total == 3


def test_only_the_clouds_latest_model_for_this_structure_runs(site, model, tmp_path):
    config, _, _, gateway = site
    key = signing.signing_key(config.cloud_dir / signing.PRIVATE_NAME, tmp_path / "public")
    stranger = signing.signing_key(tmp_path / "private", tmp_path / "stranger.pub")
    content = model_file.to_bytes(model)
    good = signing.sign(key, "north", time.time_ns(), content)
    tampered = good.replace(content, content[:-1] + bytes([content[-1] ^ 1]))
    with Link(config.mqtt, users.CLOUD) as link:
        link.ready.wait()
        for payload in (tampered, signing.sign(stranger, "north", 1, content), signing.sign(key, "south", 1, content)):
            link.publish(topics.model("north"), payload, qos=1)
        eventually(lambda: gateway.log.count("the model's signature is wrong") == 3)
        assert "running model" not in gateway.log
        link.publish(topics.model("north"), good, qos=1)
        link.publish(topics.model("north"), signing.sign(key, "north", 1, content), qos=1)
        eventually(lambda: "before the one that runs" in gateway.log)
    assert f"north: running model {model.id}" in gateway.log


def test_a_client_certificate_serves_instead_of_a_password(tmp_path, caplog):
    def files(name):
        return tmp_path / f"{name}.key", tmp_path / f"{name}.crt"

    authority = certificates.authority(*files("ca"))
    certificates.issue(authority, "127.0.0.1", *files("broker"))
    key = certificates._key(files("client")[0])
    builder = certificates._builder(certificates._name("cloud"), authority.certificate.subject, key, timedelta(days=1))
    certificates._write(
        files("client")[1], builder.add_extension(x509.BasicConstraints(False, None), True), authority.key
    )
    port = free_port()
    (tmp_path / "mosquitto.conf").write_text(
        f"listener {port} 127.0.0.1\ncafile {tmp_path}/ca.crt\ncertfile {tmp_path}/broker.crt\n"
        f"keyfile {tmp_path}/broker.key\nrequire_certificate true\nuse_identity_as_username true\nuser root\n"
    )
    broker = Broker(port=port, ca_file=files("ca")[1])
    with Mosquitto(tmp_path, port):
        with Link(broker, users.CLOUD) as link:
            assert "cert_file" in eventually(lambda: link.problem)
        with Link(replace(broker, key_file=files("client")[0], cert_file=files("client")[1]), users.CLOUD) as link:
            assert link.ready.wait(30)


@pytest.mark.parametrize(
    ("host", "address"), [("127.0.0.1", 1883), ("::1", 1883), ("broker.example", 8883), ("10.0.0.2", 8883)]
)
def test_a_broker_elsewhere_gets_tls_by_default(host, address):
    assert (Broker(host).address[1], Broker(host).uses_tls) == (address, address == 8883)


def test_a_password_in_the_config_is_refused_and_not_repeated(tmp_path):
    (tmp_path / "site.toml").write_text('mqtt = {username = "me", password = "hunter2"}')
    complaint = spanward("gateway", "--config", tmp_path / "site.toml", status=2).stderr
    assert "Secrets stay out of the config" in complaint
    assert "hunter2" not in complaint
