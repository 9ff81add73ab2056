"""The site that `make_site.py` built with release 0.1.0 opens whole, and carries on as that release would have."""

import hashlib
import json
import signal
import sqlite3
import subprocess
import sys
import tarfile
from contextlib import closing
from pathlib import Path

import msgspec
import pytest

from clouds import AGES_S, Cloud, ask
from services import Daemon, eventually, free_port, spanward
from spanward.errors import InputError
from spanward.files import locked
from spanward.model import load_model, model_file
from spanward.settings import Broker, Structure
from spanward.wire import topics
from spanward.wire.client import Link
from spanward.wire.compression import compress
from spanward.wire.frames import decode_frame
from spanward_cloud.archive import samples
from spanward_cloud.archive.backup import back_up, restore
from spanward_cloud.database.database import Database
from spanward_gateway.outbox import Outbox
from spanward_gateway.settings import GatewaySettings
from spanward_gateway.stream import StructureStream

RELEASE = Path(__file__).parent / "release"
HELD = json.loads((RELEASE / "site.json").read_text())
LOGIN = {"Authorization": f"Bearer {HELD['token']}"}
CLOUD, OUTBOX = Path("spanward-data/cloud"), Path("spanward-data/gateway-gateway/outbox.sqlite")
RENAMED = {
    "surveys": "intervals",
    "jolts": "shocks",
    "litter": "orphans",
    "streams": "outboxes",
    "early_reports": "reorder_buffer",
}


def unpack(folder):
    with tarfile.open(RELEASE / "site.tar.xz") as archive:
        archive.extractall(folder, filter="data")
    return folder


@pytest.fixture
def site(tmp_path):
    return unpack(tmp_path / "site")


def tables(path):
    """Every row of a database, without upgrading it."""
    with closing(sqlite3.connect(path)) as connection:
        names = [name for (name,) in connection.execute("SELECT name FROM sqlite_schema WHERE type = 'table'")]
        rows = {name: connection.execute(f"SELECT * FROM {name}").fetchall() for name in names}
        return rows | {"version": connection.execute("PRAGMA user_version").fetchone()}


def samples_held(folder):
    held = {}
    with closing(Database(folder)) as database:
        for name in HELD["after"]["samples"]:
            traces = samples.read(database, name.split()[0], name.split()[1:], 0, 2**62)
            content = b"".join(trace.times_ns().tobytes() + trace.counts.astype("<i4").tobytes() for trace in traces)
            held[name] = [sum(map(len, traces)), hashlib.sha256(content).hexdigest()]
    return held


def assert_answers(now, then, tolerance, left_out=(), where=""):
    """Every key that the release gave has the same value. There may be more keys."""
    if isinstance(then, dict):
        for key in then.keys() - {*left_out}:
            assert_answers(now[key], then[key], tolerance, left_out, f"{where} {key}")
    elif isinstance(then, list):
        if where.endswith(" actions"):  # The release could not correct a finding.
            now = [action for action in now if action != "correct"]
        assert len(now) == len(then), where
        for number, pair in enumerate(zip(now, then, strict=True)):
            assert_answers(*pair, tolerance, left_out, f"{where} {number}")
    else:
        assert now == (pytest.approx(then, abs=tolerance) if isinstance(then, float) else then), where


def test_the_cloud_shows_all_that_it_did(site):
    cloud = Cloud(
        site / CLOUD, structures=(Structure("viaduct", fresh_s=AGES_S), Structure("footbridge", fresh_s=AGES_S))
    )
    for monitor in cloud.ingest.monitors.values():  # After a restart, a node counts as silent until it is heard.
        for node in monitor.heard_ns:
            cloud.ingest.fleet.links.heard(monitor.structure, node, 0)
    cloud.gateway("gateway")
    with cloud.console() as url:
        answers = {route: ask(f"{url}/api/{route}", **LOGIN)[1] for route in HELD["before"]["api"]}
        assert ask(f"{url}/api/session", {"name": "owner", "password": "the viewer's password"})[0] == 204
        assert ask(f"{url}/api/structures")[0] == 401
    assert_answers(answers, HELD["before"]["api"], 0, ["behind_s"])
    assert samples_held(site / CLOUD) == HELD["before"]["samples"]


def test_no_other_row_changes(site):
    before = tables(site / CLOUD / "record.sqlite")
    Database(site / CLOUD).close()
    after = tables(site / CLOUD / "record.sqlite")
    before["jolts"] = [(*row, 0) for row in before["jolts"]]  # The release did not say whether a shock clipped.
    changed = {name for name, rows in before.items() if after[RENAMED.get(name, name)] != rows}
    assert changed == {"version", "monitors", "cases", "sqlite_sequence"}
    assert [case[:5] for case in sorted(after["cases"])] == [case[:5] for case in sorted(before["cases"])]


def test_each_model_keeps_its_id_and_its_version(site):
    paths = sorted((site / CLOUD / "models").iterdir())
    again = [model_file.from_bytes(model_file.to_bytes(load_model(path))) for path in paths]
    assert [(model.id, model.version) for model in again] == [(path.stem, "1") for path in paths]
    assert len(paths) == 2


def test_both_daemons_carry_on_where_the_release_stopped(site, mosquitto):
    """The outbox drains, and the half-done interval is finished with frames that the release's code encoded."""
    config, url = site / "site.toml", f"http://127.0.0.1:{(port := free_port())}/api"
    patient = "silence_s = 9999, fresh_s = 1e10"
    structures = f'[{{id = "viaduct", {patient}}}, {{id = "footbridge", {patient}}}]'
    config.write_text(
        f"mqtt.port = {mosquitto.port}\ncloud.console_port = {port}\ngateway.batch_s = 0.5\nstructures = {structures}"
    )
    with closing(sqlite3.connect(site / CLOUD / "record.sqlite")) as connection, connection:
        connection.execute("DELETE FROM disk")  # Beside another machine's free space, this one's may seem to dwindle.
    with Daemon("cloud", config) as cloud, Daemon("gateway", config) as gateway:
        gateway.wait_for_links(2)
        with Link(Broker(port=mosquitto.port), "nodes", [], session=False) as link:
            assert link.ready.wait(30)
            for payload in msgspec.msgpack.decode((site / "frames.msgpack").read_bytes()):
                link.publish(
                    topics.frame("viaduct", decode_frame(payload).trace.node), payload, qos=1
                ).wait_for_publish()
        eventually(lambda: samples_held(site / CLOUD) == HELD["after"]["samples"])
        eventually(lambda: ask(f"{url}/gateways", **LOGIN)[1][0]["backlog_bytes"] == 0)
        eventually(lambda: ask(f"{url}/structures/viaduct", **LOGIN)[1]["assessed_at"].startswith("2025-06-07T16:10"))
        answers = {route: ask(f"{url}/{route}", **LOGIN)[1] for route in HELD["after"]["api"]}
        assert (gateway.stop(), cloud.stop()) == (0, 0)
    assert "ERROR" not in gateway.log + cloud.log
    # The stuck node's thermometer no longer counts, and the new records are weighed and worded by today's rule.
    reworded = ["message", "reason", "note", "nodes", "evidence", "lsnn_evidence", "modal_evidence"]
    assert_answers(answers, HELD["after"]["api"], 0.03, ["behind_s", "at", "temperature_c", *reworded])
    assert answers["structures/viaduct"]["evidence"] > 1
    (structural,) = (alarm for alarm in answers["alarms?from=2025-01-01"] if alarm["kind"] == "structural")
    assert structural["nodes"][0] in ("n2", "n3")  # Both are on the damaged span.
    assert "3.89 Hz -" in structural["message"]


KILLED_AT = """
import os, signal, sqlite3, sys
from pathlib import Path
from spanward_cloud.database.database import Database
from spanward_gateway.outbox import Outbox

def counting(*arguments, real=sqlite3.connect, **options):
    connection = real(*arguments, **options)
    connection.execute("PRAGMA cache_size = 1")  # Changed pages reach the disk before the commit.
    def count(statement):
        statements.append(statement)
        if len(statements) == fatal:
            os.kill(os.getpid(), signal.SIGKILL)
    connection.set_trace_callback(count)
    return connection

sqlite3.connect, path, opener = counting, Path(sys.argv[1]), {"cloud": Database, "outbox": Outbox}[sys.argv[2]]
for fatal in range(1, 10_000, int(sys.argv[3])):
    statements = []
    if not (child := os.fork()):
        opener(path)
        os._exit(0)
    print(os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]), flush=True)
    sys.stdin.readline()
"""


@pytest.mark.parametrize(("part", "path", "step"), [("cloud", CLOUD, 4), ("outbox", OUTBOX, 1)])
def test_an_upgrade_that_is_killed_at_any_statement_loses_nothing(site, tmp_path, part, path, step):
    calm, file = unpack(tmp_path / "calm"), path / "record.sqlite" if part == "cloud" else path
    before = tables(calm / file)
    (Database if part == "cloud" else Outbox)(calm / path).close()
    command, kills = [sys.executable, "-c", KILLED_AT, site / path, part, str(step)], 0
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as killer:
        try:
            while int(killer.stdout.readline()) == -signal.SIGKILL and (found := tables(site / file))["version"] == (
                1,
            ):
                assert found == before
                kills += 1
                print(file=killer.stdin, flush=True)
        finally:
            killer.kill()
    assert kills >= 8
    assert tables(site / file) == tables(calm / file) != before


def test_the_database_is_not_upgraded_under_a_cloud_that_still_runs(site):
    (site / "site.toml").write_text("")
    with locked(site / CLOUD):
        assert "Stop that cloud" in spanward("user", "list", "--config", site / "site.toml", status=2).stderr
    assert tables(site / CLOUD / "record.sqlite")["version"] == (1,)


def test_a_backup_of_the_release_restores_and_is_left_as_it_was(site, tmp_path):
    """The release's folder stands in for its backup, which has the same files."""
    before = tables(site / CLOUD / "record.sqlite")
    restore(site / CLOUD, tmp_path / "restored", print)
    assert tables(site / CLOUD / "record.sqlite") == before
    assert samples_held(tmp_path / "restored") == HELD["before"]["samples"]
    assert Cloud(tmp_path / "restored").ingest.monitors["viaduct"].status().assessment.evidence > 1
    assert back_up(tmp_path / "restored", tmp_path / "new", print).files > 1


def test_a_backup_taken_before_the_upgrade_is_a_way_back(site, tmp_path):
    before = tables(site / CLOUD / "record.sqlite")
    back_up(site / CLOUD, tmp_path / "backup", print)
    assert tables(site / CLOUD / "record.sqlite") == before
    assert tables(tmp_path / "backup/record.sqlite")["version"] == (1,)
    assert samples_held(tmp_path / "backup") == HELD["before"]["samples"]


def test_a_newer_database_outbox_or_checkpoint_is_refused_by_name(site):
    with closing(Outbox(site / OUTBOX)) as outbox:
        outbox.save_checkpoint("viaduct", compress(msgspec.msgpack.encode({"version": 3})))
        with pytest.raises(InputError, match="checkpoint in the outbox has format version 3, from a newer Spanward"):
            StructureStream("viaduct", GatewaySettings(), outbox, None)
    for path, opener in ((site / OUTBOX, Outbox), (site / CLOUD / "record.sqlite", lambda path: Database(path.parent))):
        with closing(sqlite3.connect(path)) as connection:
            connection.execute("PRAGMA user_version = 3")
        with pytest.raises(InputError, match=f"{path.name} has format version 3, from a newer Spanward"):
            opener(path)
    with pytest.raises(InputError, match="format version 3"):
        restore(site / CLOUD, site / "restored", print)
