"""make chaos: stream simulated bridges through real servers while breaking them, then account for every sample."""

import argparse
import json
import random
import resource
import sqlite3
import sys
import tempfile
import threading
import time
from collections import Counter, defaultdict
from contextlib import ExitStack, closing
from pathlib import Path

import numpy as np

import stories
from relay import Relay
from services import Daemon, InfluxDB, Mosquitto, eventually, free_port, spanward
from spanward.learning.commissioning import commission
from spanward.model.model_file import save_model
from spanward.recordings.recording import Recording
from spanward.replaying import replay
from spanward_cli.config import load_config
from spanward_cloud.database.database import Database
from spanward_sim.player import simulations_of

BRIDGES = {
    "struck": 'shocks = [{kind = "impact", after_h = 0.12, peak_g = 1.5, position_m = 44}]',
    "faulty": 'faults = [{node = "n2", kind = "stuck"}]',
    "viaduct": "damage = [{position_m = 44, stiffness_loss = 0.3}]",
    "healthy": "",
}
KINDS = (
    "kill gateway", "kill cloud", "kill nodes' broker", "kill cloud's broker", "kill InfluxDB",
    "uplink stalls", "uplink drops", "nodes' link stalls", "nodes' link drops",
    "cloud's disk fills", "gateway's disk fills",
)  # fmt: skip
_CALM_S = 2.5  # of streaming, for each fault


def say(text):
    print(text, file=sys.stderr, flush=True)


def site_toml(bridges, hours, speed, ports, influx_url):
    def broker(port):
        return f'{{port = {port}, ca_file = "ca.crt", credentials_dir = "secrets"}}'

    structures = "".join(
        f'[[structures]]\nid = "{name}"\nmodel = "{name}.model"\nnodes = ["n1", "n2", "n3", "n4", "n5"]\n'
        f'[[sim.bridges]]\nid = "{name}"\n{BRIDGES[name]}\n'
        for name in bridges
    )
    return f"""
        mqtt = {broker(ports["nodes"])}
        gateway = {{uplink = {broker(ports["uplink"])}, batch_s = 0.5}}
        cloud = {{mqtt = {broker(ports["cloud"])}, console_port = 0, influxdb.url = "{influx_url}"}}
        [sim]
        seed = 1
        start = 2025-06-07T08:00:00Z
        duration_h = {hours}
        speed = {speed}
        {structures}"""


def run_chaos(folder, model, faults, bridges=tuple(BRIDGES), hours=1.0, seed=0, kinds=KINDS, cloud_launcher=None):
    ports = {"nodes": free_port(), "cloud": free_port()}
    with ExitStack() as stack:
        influxdb = stack.enter_context(InfluxDB(folder))
        links = {"uplink": Relay(ports["cloud"], 0.02), "nodes' link": Relay(ports["nodes"])}
        for link in links.values():
            stack.enter_context(link)
        ports["uplink"] = links["uplink"].port
        site, nodes_site = folder / "site.toml", folder / "nodes.toml"
        story = bridges, hours, hours * 3600 / (_CALM_S * (faults + 1))
        site.write_text(site_toml(*story, ports, influxdb.url))
        nodes_site.write_text(site_toml(*story, ports | {"nodes": links["nodes' link"].port}, influxdb.url))
        spanward("init", folder)
        save_model(model, folder / "viaduct.model")
        servers = {
            "nodes' broker": Mosquitto(folder / "broker-gateway", ports["nodes"]),
            "cloud's broker": Mosquitto(folder / "broker", ports["cloud"]),
            "cloud": Daemon("cloud", site, cloud_launcher),
            "gateway": Daemon("gateway", site),
        }
        for server in servers.values():
            stack.enter_context(server)
        config = load_config(site)
        produced = {name: list(traces) for name, traces in simulations_of(config.sim, 1).items()}
        frames = sum(len(trace) for traces in produced.values() for trace in traces) // 100
        eventually(lambda: "running model" in servers["gateway"].log)

        def stored():
            return scalar(config.cloud_dir / "record.sqlite", "SELECT total(last - first + 1) FROM coverage")

        sim = stack.enter_context(Daemon("sim", nodes_site))
        done = _inflict(faults, kinds, seed, servers | {"InfluxDB": influxdb}, links, lambda: stored() / frames)
        assert sim.process.wait(900) == 0, sim.log
        assert all(server.process.poll() is None for server in servers.values()), "a server has died"
        say("Waiting for the backlog")
        outbox = config.data_dir / "gateway-gateway" / "outbox.sqlite"
        time.sleep(1.5)  # for the last batch
        eventually(lambda: scalar(outbox, "SELECT count(*) FROM parcels") == 0, 300)
        behind = """SELECT count(*) FROM sqlite_sequence
            WHERE name = 'packs' AND seq NOT IN (SELECT id FROM cursors WHERE name = 'influxdb frames')"""
        eventually(lambda: scalar(config.cloud_dir / "record.sqlite", behind) == 0, 300)
        assert (servers["gateway"].stop(), servers["cloud"].stop()) == (0, 0)
        say("Counting")
        outcome = _account(produced, config.cloud_dir, influxdb) | _alarms(produced, model, config.cloud_dir)
        return {"faults": done.total(), **outcome, "nodes": 5 * len(bridges), "by_kind": done}


def scalar(path, query):
    with closing(sqlite3.connect(path, timeout=30)) as database:
        return database.execute(query).fetchone()[0]


def _inflict(faults, kinds, seed, servers, links, progress):
    """Each fault waits until data flows again, except that a quarter fall on top of the one before."""
    chance, done, under_way = random.Random(seed), Counter(), {}
    order = [kind for _ in range(faults) for kind in chance.sample(kinds, len(kinds))][:faults]
    for number, kind in enumerate(order):
        victim = next(name for name in sorted([*servers, *links], key=len, reverse=True) if name in kind)
        if chance.random() > 0.25 or victim in under_way or faults < 20:
            for thread in under_way.values():
                thread.join()
            under_way.clear()
            deadline_s, due = time.monotonic() + 30, max(progress() + 1e-6, (number + 0.2) / (faults + 2))
            while progress() < min(due, 1) and time.monotonic() < deadline_s:
                time.sleep(0.05)
        time.sleep(chance.uniform(0, 0.4))
        say(f"{number + 1:4} {kind}, with {progress():.0%} of the frames stored")
        under_way[victim] = threading.Thread(
            target=befall, args=(kind, (servers | links)[victim], chance.uniform(0.2, 2))
        )
        under_way[victim].start()
        done[kind] += 1
    for thread in under_way.values():
        thread.join()
    return done


def befall(kind, victim, seconds):
    if kind.startswith("kill"):
        victim.kill()
        time.sleep(seconds / 2)
        connections = victim.log.count("MQTT broker")
        victim.start()
        if isinstance(victim, Daemon):
            eventually(lambda: victim.log.count("MQTT broker") > connections)
    elif kind.endswith("fills"):
        resource.prlimit(victim.process.pid, resource.RLIMIT_FSIZE, (1, resource.RLIM_INFINITY))
        time.sleep(1.5 + seconds)
        resource.prlimit(victim.process.pid, resource.RLIMIT_FSIZE, (resource.RLIM_INFINITY,) * 2)
    else:
        victim.state = "stalled" if kind.endswith("stalls") else "dropping"
        time.sleep(2 * seconds)
        victim.state = "open"


def _by_node(traces):
    """A row for each sample: its time and its counts."""
    rows = defaultdict(list)
    for trace in traces:
        rows[trace.node].append(np.column_stack([trace.times_ns(), trace.counts]))
    return {node: np.vstack(parts) for node, parts in rows.items()}


def _account(produced, folder, influxdb):
    totals = Counter(samples=0, lost=0, duplicated=0)
    for structure, traces in produced.items():
        roots = [root for name in ("archive", "misdated") if (root := folder / name / structure).exists()]
        archived = _by_node(Recording(roots)) if roots else {}
        for node, expected in _by_node(traces).items():
            query = f"SELECT x, y, z FROM acceleration WHERE structure = '{structure}' AND node = '{node}'"
            served = np.array([list(row.values()) for row in influxdb.rows(query)], np.int64).reshape(-1, 4)
            safe = np.ones(len(expected), bool)
            for found in (archived.get(node, expected[:0]), served):
                places = np.searchsorted(expected[:, 0], found[:, 0]).clip(max=len(expected) - 1)
                present = np.bincount(places[(expected[places] == found).all(axis=1)], minlength=len(expected)) > 0
                totals["duplicated"] += len(found) - int(present.sum())  # or altered
                safe &= present
            totals.update(samples=len(expected), lost=int((~safe).sum()))
    return dict(totals)


def _alarms(produced, model, folder):
    def told(structure, alarms):
        return [
            (structure, a.finding.kind, a.raised_ns, a.cleared_ns, a.finding.nodes, a.finding.message)
            for a in sorted(alarms, key=lambda alarm: alarm.id)
            if a.finding.kind != "link"
        ]

    with closing(Database(folder)) as database:
        live = [
            alarm
            for name in produced
            for alarm in told(name, [case.alarm for case in database.cases.during(name, 0, 2**62)])
        ]
    expected = [
        alarm
        for name, traces in produced.items()
        for alarm in told(name, replay(traces, model if name == "viaduct" else None).alarms.values())
    ]
    if live != expected:
        say(f"Alarms, live:     {live}\nAlarms, replayed: {expected}")
    return {"alarms": [f"{structure} {kind}" for structure, kind, *_ in live], "alarms_match": live == expected}


def options_of(description, faults):
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("--faults", type=int, default=faults)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--keep", type=Path, help="a new folder in which to leave the logs and data")
    return parser.parse_args()


if __name__ == "__main__":
    options = options_of(__doc__, faults=220)
    say("Commissioning")
    with tempfile.TemporaryDirectory(prefix="spanward-chaos-") as temporary:
        (work := options.keep or Path(temporary)).mkdir(exist_ok=True)
        result = run_chaos(
            work, commission(stories.recorded(0, stories.COMMISSIONED_H)), options.faults, seed=options.seed
        )
    print(json.dumps(result))
    sys.exit(bool(result["lost"] or result["duplicated"] or not result["alarms_match"]))
