"""The second half of make chaos: odd nodes and faults that do lose data, with a wall clock that runs fast.

It checks that every sample is held exactly once or lies in a recorded gap, that every blow is an alarm, and that no
structure is ever green while its latest judged data is older than the stated time.
"""

import json
import random
import shutil
import sqlite3
import sys
import tempfile
import threading
import time
from collections import Counter
from contextlib import ExitStack, closing, suppress
from pathlib import Path

import numpy as np
from msgspec.structs import replace

import chaos
import odd_nodes
import stories
from chaos import say
from odd_nodes import FROM_NS, Habit, arrivals
from relay import Relay
from services import Clock, Daemon, Mosquitto, eventually, free_port, get_json
from spanward.learning.commissioning import commission
from spanward.model.model_file import save_model
from spanward.settings import FRESH_S, Broker
from spanward.times import FOREVER_NS, HOUR_NS, SECOND_NS
from spanward.wire.frames import Framer
from spanward_cloud.archive import damage, gaps, parquet_files
from spanward_cloud.archive.backup import back_up, restore
from spanward_cloud.archive.verification import verify_cloud
from spanward_cloud.database.database import Database
from spanward_cloud.lifecycle import Action
from spanward_sim.nodes import Nodes

NEW_KINDS = (
    "a bit flips in the archive", "a bit flips in a waiting pack", "a bit flips in the outbox",
    "the gateway is replaced", "the cloud is restored", "a spare gateway runs", "a twin gateway runs",
    "the cloud's clock steps", "the gateway's clock steps",
)  # fmt: skip
KINDS = (*NEW_KINDS, *(kind for kind in chaos.KINDS if "InfluxDB" not in kind))
EVERY_S = 3600
JUDGED = {"steady": 0, "turns": EVERY_S}  # The structures that have a model, each with its duty cycle.
_SMALL = {"nodes": 3, "axes": "z"}
_HANG_S = 3000
_SEEN_WITHIN_S = 3  # Of real time. The console's state is renewed twice a second.


def story(hours, names=None):
    """By structure, its frames with the times at which they are sent, and the times of its blows as they are stamped.

    Each node also sends ten seconds before the faults begin and after they end, so that every loss has two edges.
    """
    cycles_s = range(0, round(3600 * hours) - 1800, EVERY_S)

    def each_cycle(at_s):
        return [from_s + at_s for from_s in cycles_s]

    stepping = Habit(ahead_s=lambda node, at_s: (node == 0) * (0, 300, 6 * 3600, 0, -120, 0)[at_s // 1200 % 6])
    plans = {
        "steady": (Habit(lambda node, at_s: not 0 <= at_s - 1500 * hours < _HANG_S), [], {}),
        "turns": (odd_nodes.in_turn(EVERY_S), each_cycle(310)[-1:], {}),
        "staggered": (odd_nodes.staggered(EVERY_S), each_cycle(1510), _SMALL),
        "fast-clock": (odd_nodes.one_clock_off(EVERY_S, 600), each_cycle(3310)[:-1], _SMALL),
        "triggered": (odd_nodes.triggered(EVERY_S, each_cycle(1510)), each_cycle(1510), _SMALL),
        "sleepy": (odd_nodes.together(round(hours - 1) * 3600 or 3600), [310], _SMALL),
        "backlog": (odd_nodes.cut_off(900), each_cycle(1510), _SMALL),
        "stepping": (stepping, each_cycle(1510), _SMALL),
    }
    told = {}
    for name, (habit, blows_s, bridge) in plans.items():
        if names is None or name in names:
            stamps_ns = [FROM_NS + (at_s + habit.ahead_s(odd_nodes.STRUCK, at_s)) * SECOND_NS for at_s in blows_s]
            told[name] = _with_edges(arrivals(habit, hours, blows_s, **bridge), hours), stamps_ns
    return told


def _with_edges(sent, hours):
    firsts = {frame.trace.node: frame.trace for _, frame in reversed(sent)}
    before, after = (
        [(at_ns, replace(trace, start_ns=at_ns + n * SECOND_NS)) for n in range(10) for trace in firsts.values()]
        for at_ns in (FROM_NS - 100 * SECOND_NS, FROM_NS + round(hours * HOUR_NS) + 1300 * SECOND_NS)
    )
    times_ns, traces = zip(*before, *((at_ns, frame.trace) for at_ns, frame in sent), *after, strict=True)
    return [*zip(times_ns, Framer(1).frames(traces), strict=True)]


class Field:
    """The servers and daemons, and what can befall them."""

    def __init__(self, folder, stack, names, speed, chance, cloud_patch):
        self.folder, self.chance, self.cloud_dir = folder, chance, folder / "spanward-data" / "cloud"
        brokers = {}
        for name in ("nodes' broker", "cloud's broker"):
            (folder / name[:5]).mkdir()
            brokers[name] = stack.enter_context(Mosquitto(folder / name[:5]))
        self.links = {
            "uplink": Relay(brokers["cloud's broker"].port, 0.02),
            "nodes' link": Relay(brokers["nodes' broker"].port),
        }
        for link in self.links.values():
            stack.enter_context(link)
        self.console = f"http://127.0.0.1:{(port := free_port())}/api/structures"
        structures = "".join(
            f'[[structures]]\nid = "{name}"\nnodes = {[f"n{n + 1}" for n in range(5 if name in JUDGED else 3)]}\n'
            + f'model = "model"\nevery_min = {JUDGED.get(name, 0) / 60}\n' * (name in JUDGED)
            for name in names
        )
        self.text = f"""
            mqtt.port = {brokers["nodes' broker"].port}
            gateway.uplink.port = {self.links["uplink"].port}
            gateway.batch_s = 0.5
            gateway.straggler_s = {max(600 / speed, 20)}
            cloud = {{mqtt.port = {brokers["cloud's broker"].port}, console_port = {port}, training.every_days = 0}}
            {structures}"""
        (site := folder / "site.toml").write_text(self.text)
        self.clocks = {role: Clock(folder / f"{role}.clock", FROM_NS, speed) for role in ("cloud", "gateway")}
        self.cloud = stack.enter_context(Daemon("cloud", site, self.clocks["cloud"].launcher(cloud_patch)))
        self.gateway = stack.enter_context(Daemon("gateway", site, self.clocks["gateway"].launcher()))
        self.servers = brokers | {"cloud": self.cloud, "gateway": self.gateway}

    def befall(self, kind):
        seconds = self.chance.uniform(0.2, 2)
        if kind in chaos.KINDS:
            victim = next(name for name in sorted([*self.servers, *self.links], key=len, reverse=True) if name in kind)
            chaos.befall(kind, (self.servers | self.links)[victim], seconds)
        elif "clock" in kind:
            clock = self.clocks["cloud" if "cloud" in kind else "gateway"]
            clock.step(self.chance.choice([-48, -2, 2, 48]) * HOUR_NS)
            time.sleep(1 + seconds)
            clock.step(0)
        elif kind.endswith("gateway runs"):
            self._twin("spare" if "spare" in kind else "gateway", 1 + seconds)
        else:
            steps = self._flip_in_archive, self._flip_in_pack, self._flip_in_outbox, self._replace, self._restore
            steps[NEW_KINDS.index(kind)](seconds)

    def _flipped(self, content):
        content = bytearray(content)
        content[self.chance.randrange(len(content))] ^= 1 << self.chance.randrange(8)
        return content

    def _flip_in_archive(self, _):
        if not (files := sorted(self.cloud_dir.glob("archive/*/*/*.parquet"))):
            assert self.cloud.stop() == 0  # It archives all that waits.
            _start(self.cloud)
            files = sorted(self.cloud_dir.glob("archive/*/*/*.parquet"))
        # The first files hold the first edges.
        path = self.chance.choice([file for file in files if int(file.stem[:12]) > 30] or files)
        with suppress(FileNotFoundError), path.open("r+b") as file:
            file.write(self._flipped(path.read_bytes()))

    def _flip_in_pack(self, _):
        with closing(sqlite3.connect(self.cloud_dir / "record.sqlite", timeout=30)) as database, database:
            for pack, body in database.execute("SELECT id, body FROM packs ORDER BY id DESC LIMIT 1").fetchall():
                database.execute("UPDATE packs SET body = ? WHERE id = ?", (self._flipped(body), pack))

    def _flip_in_outbox(self, seconds):
        outbox = self._killed_with_a_backlog(seconds) / "outbox.sqlite"
        table, column = self.chance.choice(
            [("journal", "frames"), ("parcels", "body"), ("checkpoints", "body"), ("", "")]
        )
        with closing(sqlite3.connect(outbox)) as database, database:
            query = f"SELECT rowid, {column} FROM {table} ORDER BY rowid DESC LIMIT 1"
            for row, body in database.execute(query).fetchall() if table else ():
                database.execute(f"UPDATE {table} SET {column} = ? WHERE rowid = ?", (self._flipped(body), row))
            pages = [page for (page,) in database.execute("SELECT rootpage FROM sqlite_schema WHERE rootpage")]
        if not table:  # It falls in the header of a page instead.
            with outbox.open("r+b") as file:
                file.seek(at := 4096 * (self.chance.choice(pages) - 1))
                kind = file.read(1)
                file.seek(at)
                file.write(self._flipped(kind))
        _start(self.gateway)

    def _replace(self, seconds):
        shutil.rmtree(self._killed_with_a_backlog(seconds))
        _start(self.gateway)

    def _killed_with_a_backlog(self, seconds):
        self.links["uplink"].state = "dropping"
        time.sleep(1 + seconds)
        self.gateway.kill()
        self.links["uplink"].state = "open"
        return self.cloud_dir.parent / "gateway-gateway"

    def _restore(self, seconds):
        back_up(self.cloud_dir, backup := self.folder / "backup", lambda _: None)
        time.sleep(1 + seconds)
        self.cloud.kill()
        shutil.rmtree(self.cloud_dir)
        restore(backup, self.cloud_dir, lambda _: None)
        shutil.rmtree(backup)
        _start(self.cloud)

    def _twin(self, name, seconds):
        (config := self.folder / f"twin-{name}" / "site.toml").parent.mkdir(exist_ok=True)
        config.write_text(f'gateway.id = "{name}"\ngateway.cloud_key_file = "../spanward-data/signing.pub"{self.text}')
        twin = Daemon("gateway", config, self.clocks["gateway"].launcher())
        _start(twin)
        time.sleep(seconds)
        twin.kill()


def _start(daemon):
    connections = daemon.log.count("MQTT broker")
    daemon.start()
    eventually(lambda: daemon.log.count("MQTT broker") > connections)


class Watcher(threading.Thread):
    """It keeps looking at the console and the database, since a restore takes back what they have said."""

    def __init__(self, field, speed):
        super().__init__(daemon=True)
        self.done, self.looks, self.calls = threading.Event(), Counter(green=0, green_but_stale=0), set()
        self._field, self._slack_s, self._judged_ns = field, _SEEN_WITHIN_S * speed, {}

    def run(self):
        while not self.done.wait(0.3):
            with suppress(OSError, ValueError, sqlite3.Error):
                self.look()

    def look(self):
        now_ns, shown = self._field.clocks["cloud"].true_ns, get_json(self._field.console)
        with closing(sqlite3.connect(f"file:{self._field.cloud_dir}/record.sqlite?mode=ro", uri=True)) as database:
            query = "SELECT structure, max(end_ns) FROM trend WHERE evidence >= 0 AND calm NOT NULL GROUP BY 1"
            judged_ns = dict(database.execute(query))
            query = "SELECT body FROM changes WHERE action IN (?, ?) AND alarm LIKE '%-impact-%'"
            cases = [json.loads(body) for (body,) in database.execute(query, (Action.RAISE, Action.WORSEN))]
        self.calls |= {(case["alarm"]["structure"], case["grew_ns"] or case["alarm"]["raised_ns"]) for case in cases}
        for name in (each["structure"] for each in shown if each["state"] == "no change detected"):
            age_s = (now_ns - judged_ns.get(name, 0)) / SECOND_NS
            self.looks.update(green=1, green_but_stale=int(age_s > FRESH_S + JUDGED[name] + self._slack_s))


def _publish(name, sent, port, clock, edges):
    """Send one structure's frames by the clock. The steady one's loggers repeat their last frames while they hang."""
    with Nodes(Broker(port=port), random.getrandbits(32), True, threading.Event()) as nodes:
        last_edge = len(sent) - 10 * len({frame.trace.node for _, frame in sent})
        for number, (at_ns, frame) in enumerate(sent):
            if number in (len(sent) - last_edge, last_edge):
                nodes.finish()
                edges.wait()
                edges.wait()
            while len(sent) - last_edge <= number < last_edge and at_ns > clock.true_ns:
                if name == "steady" and at_ns - clock.true_ns > 600 * SECOND_NS:
                    for _, repeated in sent[number - 5 : number]:
                        nodes.publish(name, repeated)
                    nodes.finish()
                nodes.idle(0.1)
            nodes.publish(name, frame)
        nodes.finish()


def run_field(folder, model, faults, hours=6.0, speed=15.0, names=None, seed=0, kinds=KINDS, cloud_patch=""):
    told, chance, done = story(hours, names), random.Random(seed), Counter()
    save_model(model, folder / "model")
    with ExitStack() as stack:
        field = Field(folder, stack, told, speed, chance, cloud_patch)
        eventually(lambda: field.gateway.log.count("running model") >= len(JUDGED.keys() & told))
        clock, edges, watcher = field.clocks["cloud"], threading.Barrier(len(told) + 1), Watcher(field, speed)
        senders = [
            threading.Thread(
                target=_publish, args=(name, sent, field.links["nodes' link"].port, clock, edges), daemon=True
            )
            for name, (sent, _) in told.items()
        ]
        for thread in (*senders, watcher):
            thread.start()
        edges.wait(120)
        _drain(field)
        edges.wait()
        for number, kind in enumerate(
            [kind for _ in range(faults) for kind in chance.sample(kinds, len(kinds))][:faults]
        ):
            time.sleep(chance.uniform(0.5, 1.5))
            while clock.true_ns < FROM_NS + (number + 0.5) / faults * hours * HOUR_NS:
                time.sleep(0.1)
            say(f"{number + 1:4} {kind}, at {(clock.true_ns - FROM_NS) / HOUR_NS:.2f} h")
            field.befall(kind)
            done[kind] += 1
        say("Waiting for the backlog")
        edges.wait(900)
        eventually(lambda: clock.true_ns > FROM_NS + hours * HOUR_NS + 1300 * SECOND_NS, 200)
        edges.wait()
        for sender in senders:
            sender.join(120)
        _drain(field)
        watcher.done.set()
        watcher.join()
        watcher.look()
        assert all(server.process.poll() is None for server in field.servers.values()), "a server has died"
        assert (field.gateway.stop(), field.cloud.stop()) == (0, 0)
        tracebacks = (field.gateway.log + field.cloud.log).count("Traceback")
    say("Counting")
    verify_cloud(field.cloud_dir, lambda _: None)
    outcome = account(told, field.cloud_dir) | _blows(told, watcher.calls, field.cloud_dir) | watcher.looks
    return {"faults": done.total(), **outcome, "tracebacks": tracebacks, "by_kind": done}


def _drain(field):
    time.sleep(1.5)  # for the last batch
    outbox = field.cloud_dir.parent / "gateway-gateway" / "outbox.sqlite"
    eventually(lambda: chaos.scalar(outbox, "SELECT count(*) FROM parcels") == 0, 300)


def account(told, folder):
    """The samples that were sent, and of those the doubled, the altered, those in a gap and those lost unrecorded."""
    totals = Counter(samples=0, doubled=0, altered=0, in_gaps=0, lost_in_silence=0)
    sent = {(name, f.trace.node, f.sequence): f.trace for name, (frames, _) in told.items() for _, f in frames}
    held, after_id = Counter(), 0
    with closing(Database(folder)) as database:
        while chunks := [*parquet_files.frames_after(database, after_id, 10**7)]:
            for stored in (stored for chunk in chunks for stored in chunk):
                trace, after_id = stored.frame.trace, stored.id
                held[key := (stored.structure, trace.node, stored.frame.sequence)] += 1
                is_same = trace.start_ns == sent[key].start_ns and np.array_equal(trace.counts, sent[key].counts)
                totals.update(altered=len(trace) * (not is_same), doubled=len(trace) * (held[key] > 1))
        missing = {name: gaps.missing(database, name, 0, FOREVER_NS) for name in told}
    for key, trace in sent.items():
        totals["samples"] += len(trace)
        if not held[key]:
            is_recorded = _in_a_gap(missing[key[0]], trace.node, (trace.start_ns + trace.end_ns) // 2)
            totals["in_gaps" if is_recorded else "lost_in_silence"] += len(trace)
            if not is_recorded and totals["lost_in_silence"] % 5000 == 100:
                say(f"Lost in silence: {key}, stamped {(trace.start_ns - FROM_NS) / SECOND_NS:.0f} s")
    return dict(totals)


def _in_a_gap(missing, node, time_ns):
    return any(gap.node == node and gap.start_ns <= time_ns <= gap.end_ns for gap in missing)


def _blows(told, calls, folder):
    """A blow whose report and samples were destroyed on the gateway can be no alarm, and is counted apart."""
    totals = Counter(blows=0, blows_destroyed=0, blows_missed=0)
    with closing(Database(folder)) as database:
        for name, at_ns in ((name, at_ns) for name, (_, stamps_ns) in told.items() for at_ns in stamps_ns):
            totals["blows"] += 1
            if not any(called == name and 0 <= time_ns - at_ns <= 5 * SECOND_NS for called, time_ns in calls):
                missing = [
                    g for g in gaps.missing(database, name, 0, FOREVER_NS) if not g.cause.startswith(damage.CAUSE)
                ]
                totals["blows_destroyed" if _in_a_gap(missing, "n2", at_ns + SECOND_NS // 2) else "blows_missed"] += 1
                say(f"No alarm for the blow at {name}, stamped {(at_ns - FROM_NS) / SECOND_NS:.0f} s")
    return dict(totals)


def failures(outcome):
    return [key for key in ("doubled", "altered", "lost_in_silence", "blows_missed", "green_but_stale") if outcome[key]]


if __name__ == "__main__":
    options = chaos.options_of(__doc__, faults=304)
    say("Commissioning")
    commissioned = commission(stories.recorded(0, stories.COMMISSIONED_H))
    with tempfile.TemporaryDirectory(prefix="spanward-chaos-") as temporary:
        (work := options.keep or Path(temporary)).mkdir(exist_ok=True)
        result = run_field(work, commissioned, options.faults, max(2, round(options.faults / 50)), seed=options.seed)
    print(json.dumps(result))
    sys.exit(bool(failures(result)))
