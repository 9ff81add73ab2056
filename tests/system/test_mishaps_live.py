"""What years in the field bring, with both daemons on real mosquitto."""

import json
import shutil
import sqlite3
import threading
import time
from contextlib import closing

import numpy as np
import pytest
from msgspec.structs import replace

import odd_nodes
import stories
from clouds import ask
from odd_nodes import FROM_NS, arrivals
from services import Clock, Daemon, Site, eventually, get_json, spanward, spanward_json
from spanward.model.model_file import save_model
from spanward.settings import Broker
from spanward.times import DAY_NS, SECOND_NS, iso
from spanward.wire import topics
from spanward.wire.client import Link
from spanward.wire.frames import Framer, encode_frame
from spanward_sim.nodes import Nodes

GREEN = "no change detected"
FRAMES = list(Framer(1).frames(stories.trace(stories.bursts(range(20, 1500, 100), 1500)).cut(100)))


def publish(mosquitto, messages):
    with Link(Broker(port=mosquitto.port), "nodes", session=False) as link:
        assert link.ready.wait(30)
        for sent in [link.publish(topic, payload, qos=1) for topic, payload in messages]:
            sent.wait_for_publish()


def send(mosquitto, frames, structure="viaduct"):
    publish(mosquitto, ((topics.frame(structure, frame.trace.node), encode_frame(frame)) for frame in frames))


def until_now(traces):
    """The traces in frames of ten seconds, as if the last had just been recorded."""
    traces = list(traces)
    shift_ns = time.time_ns() - traces[-1].end_ns
    return list(Framer(1).frames(p for t in traces for p in replace(t, start_ns=t.start_ns + shift_ns).cut(1000)))


def states(site):
    return {shown["structure"]: shown["state"] for shown in get_json(f"{site.console}/api/structures")}


def problems(site):
    return get_json(f"{site.console}/api/problems")


def availability(site):
    period = f"from={iso(stories.START_NS)}&until={iso(stories.START_NS + 1500 * SECOND_NS)}"
    (node,) = get_json(f"{site.console}/api/structures/viaduct/report?{period}")["nodes"]
    return round(1500 * node["raw_share"]), node["gaps"], round(node["lost_s"])


def test_a_stopped_gateway_of_sleeping_nodes_reaches_each_structures_address(tmp_path, mosquitto, model, webhook):
    hook = f"127.0.0.1:{webhook.server_port}"
    more = f"""
        cloud.heartbeat = {{url = "http://{hook}/alive", every_s = 0.5}}
        cloud.notify = [{{url = "json://{hook}/rail", structures = ["rail"]}}, {{url = "json://{hook}/all"}}]
        [[structures]]
        id = "rail"
        model = "model"
    """
    site = Site(tmp_path, mosquitto, more, settings="")
    save_model(model, site.model)
    with site.cloud, site.gateway:
        eventually(lambda: [*site.reported()["models"].values()] == [model.id] * 2)
        for structure in ("viaduct", "rail"):
            send(mosquitto, until_now(stories.later(8)), structure)
        eventually(lambda: states(site) == {"viaduct": GREEN, "rail": GREEN})
        site.cloud.kill()
        site.cloud.start()
        eventually(lambda: states(site) == {"viaduct": GREEN, "rail": GREEN})
        site.gateway.kill()
        killed_s = time.monotonic()
        eventually(lambda: {*states(site).values()} == {"cannot tell"}, 5)
        eventually(lambda: len(webhook.messages) == 2, 60)
        print(f"Both addresses were told after {time.monotonic() - killed_s:.0f} s.")
        assert webhook.titles("/rail") == ["ALARM: rail, link"]
        assert webhook.titles("/all") == ["ALARM: rail and <i>North</i> & south, link"]
        assert webhook.heartbeats > 20


def test_a_blow_is_an_alarm_however_the_nodes_take_turns(tmp_path, mosquitto):
    habits = {
        "turns": (odd_nodes.in_turn(7200), 14_700),
        "fast": (odd_nodes.one_clock_off(7200, 600), 14_100),
        "staggered": (odd_nodes.staggered(7200), 15_900),
        "backlog": (odd_nodes.cut_off(300), 900),
    }
    listed = "".join(f'[[structures]]\nid = "{name}"\nnodes = ["n1", "n2", "n3"]\n' for name in habits)
    site = Site(tmp_path, mosquitto, listed)
    with site.cloud, site.gateway:
        site.wait_for_links()
        for name, (habit, blow_s) in habits.items():
            sent = arrivals(habit, max(blow_s + 1800, 3600) / 3600, [blow_s], nodes=3, axes="z")
            send(mosquitto, (frame for _, frame in sent), name)
        eventually(lambda: states(site) == dict.fromkeys(habits, "alarm") | {"viaduct": "cannot tell"})
        eventually(lambda: site.reported()["backlog_bytes"] == 0)
        alarms = get_json(f"{site.console}/api/alarms?from={iso(FROM_NS)}")
    assert {(alarm["structure"], *alarm["nodes"]) for alarm in alarms} == {(name, "n2") for name in habits}
    assert site.rows("SELECT count(*) FROM intervals WHERE late AND structure != 'backlog'") == [(0,)]


def test_a_slow_clock_a_hung_logger_and_a_lost_key_are_each_named(tmp_path, mosquitto, model):
    site, clock = Site(tmp_path, mosquitto, settings="silence_s = 4"), Clock(tmp_path / "clock", time.time_ns())
    clock.step(-2 * DAY_NS - 60 * SECOND_NS)
    save_model(model, site.model)
    with Daemon("cloud", site.config, clock.launcher()) as cloud, site.gateway:
        eventually(site.running)
        send(mosquitto, frames := until_now(stories.recorded(128, 128.7, every_min=10)))
        eventually(lambda: site.status()["state"] == GREEN and site.frames_stored() == len(frames))
        assert "2 days behind" in problems(site)["Clocks"]
        assert site.rows("SELECT count(*) FROM coverage WHERE misdated") == [(0,)]
        eventually(lambda: send(mosquitto, frames[-30::6]) or "stand still" in site.status()["reason"], 30)
        assert site.status()["state"] == "cannot tell"
        cloud.kill()
        (site.data / "signing.key").unlink()
        cloud.start()
        assert "signing.key is lost" in eventually(lambda: problems(site).get("Signing key"))
        assert "FAILED  Signing key" in spanward("doctor", "--config", site.config, status=1).stdout
        cloud.kill()
        (site.data.parent / "signing.pub").unlink()
        site.gateway.kill()
        site.config.write_text(f"gateway.cloud_key_file = 'elsewhere'\n{site.config.read_text()}")
        for daemon in (cloud, site.gateway):
            daemon.start()
        assert "copy the cloud's signing.pub" in eventually(lambda: problems(site).get("Gateway gateway"))


def test_bad_dates_jitter_a_reused_boot_id_and_junk_names_cost_nothing_else(tmp_path, mosquitto):
    source = '{topic = "s/{node}", structure = "viaduct", rate_hz = 100, z = "z", time = "t", unit = "g"}'
    site, random = Site(tmp_path, mosquitto, f"gateway.json = [{source}]"), np.random.default_rng(0)
    stamps = [stories.START_NS / 1e6 + 10 * number + random.uniform(0, 8) for number in range(3000)]
    messages = [("s/n2", json.dumps({"t": stamp, "z": 1}).encode()) for stamp in stamps]
    for at, date in ((1000, "2165-01-01T00:00:00Z"), (2000, "1970-01-01T00:00:00+01:00")):
        messages.insert(at, ("s/odd", json.dumps({"t": date, "z": [1] * 100}).encode()))
    with site.cloud, site.gateway:
        site.wait_for_links()
        publish(mosquitto, messages)
        with Nodes(Broker(port=mosquitto.port), 1, True, threading.Event()) as nodes:
            for part in (FRAMES[:60], Framer(1).frames(frame.trace for frame in FRAMES[60:100])):
                for frame in part:
                    nodes.publish("viaduct", frame)
                nodes.finish()
        eventually(lambda: site.rows("SELECT total(samples) FROM packs") == [(13_000,)])
        assert (site.rows("SELECT * FROM gaps"), site.reported()["refused"]) == ([], 2)
        publish(mosquitto, ((topics.frame(f"junk{n}", "n1"), encode_frame(FRAMES[0])) for n in range(1000)))
        eventually(lambda: len(get_json(f"{site.console}/api/unlisted")) == 100)
        assert site.gateway.stop() == 0
        site.config.write_text(f'{site.config.read_text()}\n[[structures]]\nid = "real"')
        site.gateway.start()
        site.gateway.wait_for_links(4)
        send(mosquitto, FRAMES[:100], "real")
        eventually(lambda: states(site).get("real") == "learning")


def test_a_replaced_gateway_and_a_restored_cloud_leave_gaps(tmp_path, mosquitto):
    site = Site(tmp_path, mosquitto)
    with site.cloud, site.gateway:
        site.wait_for_links()
        send(mosquitto, FRAMES[:300])
        eventually(lambda: site.frames_stored() == 300)
        site.cloud.kill()
        send(mosquitto, FRAMES[300:600])
        assert site.gateway.stop() == 0
        shutil.rmtree(site.data.parent / "gateway-gateway")
        for daemon in (site.cloud, site.gateway):
            daemon.start()
        site.gateway.wait_for_links(4)
        send(mosquitto, FRAMES[600:900])
        eventually(lambda: site.frames_stored() >= 600 and site.reported()["backlog_bytes"] == 0)
        spanward("backup", tmp_path / "backup", "--config", site.config)
        stored = site.frames_stored()  # The broker may have kept some of the lost frames for the new gateway.
        send(mosquitto, FRAMES[900:1200])
        eventually(lambda: site.frames_stored() == stored + 300)
        time.sleep(1)
        site.cloud.kill()
        shutil.rmtree(site.data)
        spanward("restore", tmp_path / "backup", "--config", site.config)
        site.cloud.start()
        send(mosquitto, FRAMES[1200:])
        eventually(lambda: site.frames_stored() == stored + 300)
        held_s, gaps, lost_s = availability(site)
    assert (held_s, held_s + lost_s, gaps) == (stored + 300, 1500, 1 + (stored < 900))
    assert spanward_json("verify", tmp_path / "backup")["damaged"] == {}


@pytest.mark.parametrize(("name", "part"), [("spare", "Gateways of viaduct"), ("gateway", "Gateway gateway")])
def test_twin_gateways_double_nothing_and_are_named(tmp_path, mosquitto, name, part):
    site = Site(tmp_path, mosquitto)
    (config := tmp_path / "twin" / "site.toml").parent.mkdir()
    config.write_text(f'gateway.id = "{name}"\n{site.config.read_text()}')
    with site.cloud, site.gateway, Daemon("gateway", config) as twin:
        site.wait_for_links()
        twin.wait_for_links(2)
        for first in range(0, 1500, 300):
            send(mosquitto, FRAMES[first : first + 300])
            time.sleep(0.7)
        eventually(lambda: part in problems(site))
        twin.kill()
        if name == "spare":
            eventually(lambda: site.rows("SELECT count(*) FROM results") == [(15,)] and site.frames_stored() == 1500)
            assert site.rows("SELECT count(*) FROM intervals") == [(2,)]
        assert site.rows("SELECT count(*) - count(DISTINCT end_ns) FROM results") == [(0,)]


def test_both_daemons_run_on_with_damaged_pages_rows_and_parcels(tmp_path, mosquitto):
    def spoil_page(path, table):
        with closing(sqlite3.connect(path)) as connection:
            (page,) = connection.execute("SELECT rootpage FROM sqlite_schema WHERE name = ?", (table,)).fetchone()
        with path.open("r+b") as file:
            file.seek(4096 * (page - 1))
            file.write(b"\xff" * 4096)

    site = Site(tmp_path, mosquitto)
    outbox = site.data.parent / "gateway-gateway" / "outbox.sqlite"
    with site.cloud, site.gateway:
        site.wait_for_links()
        send(mosquitto, FRAMES[:100])
        eventually(lambda: site.frames_stored() == 100)
        assert site.cloud.stop() == 0
        send(mosquitto, FRAMES[100:200])
        time.sleep(1)
        assert site.gateway.stop() == 0
        with closing(sqlite3.connect(outbox)) as connection, connection:
            connection.execute("UPDATE parcels SET body = 'junk' WHERE priority = 2")
        spoil_page(outbox, "journal")
        spoil_page(site.data / "record.sqlite", "monitors")
        for daemon in (site.cloud, site.gateway):
            daemon.start()
        site.gateway.wait_for_links(4)
        send(mosquitto, FRAMES[200:300])
        eventually(lambda: ask(f"{site.console}/api/problems")[1].keys() == {"Damaged data", "Gateway gateway"})
        eventually(lambda: availability(site) == (200, 1, 100))
        assert "Some rows of journal are lost" in problems(site)["Gateway gateway"]
        notes = spanward("verify", "--config", site.config).stderr
        assert ("Some rows of monitors are lost" in notes, "viaduct/samples" in notes) == (True, True)
        assert (site.gateway.stop(), site.cloud.stop()) == (0, 0)
    assert "Traceback" not in site.cloud.log + site.gateway.log
