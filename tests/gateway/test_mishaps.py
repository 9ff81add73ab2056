"""A gateway with odd nodes, junk publishers and a damaged outbox."""

import json
import sqlite3
from collections import deque
from contextlib import closing

import numpy as np
import pytest
from msgspec.structs import replace

import stories
from gateways import Bench
from spanward.edge.pipeline import Pipeline
from spanward.errors import InputError
from spanward.salvage import salvage
from spanward.wire.frames import Framer, encode_frame
from spanward.wire.messages import MAX_STRUCTURES, Gap, IntervalResult
from spanward.wire.packs import pack
from spanward_gateway.cap import make_room
from spanward_gateway.json_nodes import JsonNodes
from spanward_gateway.models import SignedModels
from spanward_gateway.outbox import Outbox, ParcelContent, Priority
from spanward_gateway.receipts import Receipts
from spanward_gateway.settings import GatewaySettings, JsonSettings
from spanward_gateway.structures import Assignment, Structures
from spanward_sim.holding import WINDOW_FRAMES
from spanward_sim.player import frames_by_time

FRAMES = list(frames_by_time(stories.recorded(8, 8.5, 10, nodes=3, axes="z"), boot=1))
JSON = JsonSettings("s/{node}", 100, "a", z="z", time="t", unit="g")


def gaps_of(stamps_ms):
    nodes, pipeline = JsonNodes(JSON), Pipeline()
    messages = (json.dumps({"t": stories.START_NS / 1e6 + at_ms, "z": 1}).encode() for at_ms in stamps_ms)
    frames = [frame for message in messages for _, frame in nodes.take("s/n1", message, 0, 0)]
    return [event for frame in frames for event in pipeline.push(frame) if isinstance(event, Gap)]


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize(("jitter_ms", "most"), [(8, 0), (25, 3)])
def test_jitter_in_the_stamps_is_no_gap(seed, jitter_ms, most):
    assert len(gaps_of(10 * np.arange(6000) + np.random.default_rng(seed).uniform(0, jitter_ms, 6000))) <= most


@pytest.mark.parametrize(("jitter_ms", "lost"), [(0, 1), (8, 2)])
def test_lost_samples_still_are(jitter_ms, lost):
    stamps_ms = 10 * np.arange(3000) + np.random.default_rng(0).uniform(0, jitter_ms, 3000)
    (gap,) = gaps_of(np.delete(stamps_ms, range(1234, 1234 + lost)))
    assert (gap.start_ns - stories.START_NS) / 1e9 == pytest.approx(12.34, abs=0.02)


@pytest.mark.parametrize("stamp", ["2165-01-01T00:00:00Z", "1970-01-01T00:00:00+01:00"])
def test_a_date_that_no_frame_could_bear_costs_its_message(stamp):
    with pytest.raises(InputError, match="not between 1970 and 2116"):
        list(JsonNodes(JSON).take("s/n1", json.dumps({"t": stamp, "z": 1}).encode(), 0, 0))


def test_the_cap_gives_up_packs_that_are_damaged_or_have_such_dates(tmp_path):
    outbox, odd = Outbox(tmp_path / "outbox.sqlite"), replace(FRAMES[0], trace=replace(FRAMES[0].trace, start_ns=2**62))
    outbox.put("a", [ParcelContent(Priority.SAMPLES, body) for body in (b"junk", pack([odd, FRAMES[1]]))])
    make_room(outbox, 1, "g")
    assert (outbox.waiting("a", Priority.SAMPLES, 9), "was damaged" in outbox.recent_damage()) == ([], True)


def test_a_dead_node_holds_up_the_others_only_once():
    pipeline, receipts = Pipeline(analyses_intervals=False), Receipts()
    for frame in FRAMES[:30]:
        pipeline.push(frame)
        receipts.owe(frame, frame.sequence, 0)
    confirmed = {node: sequence for node, _, sequence in receipts.due(pipeline, 1)}
    backlogs = {node: deque(f for f in FRAMES[30:] if f.trace.node == node) for node in ("n1", "n2")}
    for now_s in (100 + tick / 10 for tick in range(250)):
        for node, backlog in backlogs.items():
            while backlog and backlog[0].sequence <= confirmed[node] + WINDOW_FRAMES:
                pipeline.push(frame := backlog.popleft())
                receipts.owe(frame, frame.sequence, now_s)
        confirmed |= {node: sequence for node, _, sequence in receipts.due(pipeline, now_s)}
    assert not any(backlogs.values())


def test_a_short_record_is_analysed_once_no_straggler_comes_and_not_again_after_a_restart(tmp_path):
    def intervals_at(bench, later_s):
        with bench.outbox.transaction():
            committed = bench.stream.write(FRAMES[899].trace.end_ns / 1e9 + later_s)
        committed()
        return sum(isinstance(event, IntervalResult) for event in bench.events())

    bench = Bench(tmp_path).feed(FRAMES[:900])
    assert [intervals_at(bench, later_s) for later_s in (590, 601)] == [0, 1]
    again = Bench(tmp_path)
    assert [intervals_at(again, later_s) for later_s in (700, 1400)] == [1, 1]


def test_junk_names_are_forgotten_and_never_keep_a_listed_structure_out(tmp_path):
    def opened(listed):
        return Structures(GatewaySettings(), Assignment(listed, False), outbox, SignedModels(tmp_path, tmp_path), print)

    outbox = Outbox(tmp_path / "outbox.sqlite")
    with outbox.transaction():
        for number in range(MAX_STRUCTURES):
            outbox.put(f"junk{number}", [ParcelContent(Priority.REPORT, b"unsent")] * (number == 7))
    structures = opened({"real": ()})
    assert (len(structures.served()), "real" in structures.served()) == (MAX_STRUCTURES, True)
    with pytest.raises(InputError, match="list this one in the config"):
        structures.require("another")
    for structure in structures:
        structure.stream.write(0)()
    structures.forget_idle(31)
    assert sorted(structures.by_name) == sorted(opened({"real": ()}).by_name) == ["junk7", "real"]


@pytest.mark.parametrize("spoil", ["a bit", "'junk'", "7"])
def test_a_damaged_row_of_the_journal_costs_only_its_frames(tmp_path, spoil):
    bench = Bench(tmp_path, batch_s=600).feed(FRAMES[:84])
    with closing(sqlite3.connect(tmp_path / "outbox.sqlite")) as connection, connection:
        (body,) = connection.execute("SELECT frames FROM journal WHERE id = 3").fetchone()
        flipped = f"x'{body[:-9].hex()}{body[-9] ^ 4:02x}{body[-8:].hex()}'"
        connection.execute(f"UPDATE journal SET frames = {flipped if spoil == 'a bit' else spoil} WHERE id = 3")
    bench = Bench(tmp_path, batch_s=600).feed(FRAMES[84:90], everything=True)
    assert bench.packed() == sorted(encode_frame(replace(f, held=True)) for f in FRAMES[:42] + FRAMES[63:90])
    assert [event.frames for event in bench.events() if isinstance(event, Gap)] == [7, 7, 7]
    assert "row 3 of the outbox's journal was damaged" in bench.outbox.recent_damage()


@pytest.mark.parametrize("page", [20, 45, 70, 95])
def test_a_damaged_page_costs_only_its_rows(tmp_path, page):
    path, bodies = tmp_path / "outbox.sqlite", [b"%04d" % number * 100 for number in range(1000)]
    with closing(Outbox(path)) as outbox, outbox.transaction():
        outbox.put("a", (ParcelContent(Priority.SAMPLES, body) for body in bodies))
    with path.open("r+b") as file:
        file.seek(4096 * page)
        file.write(b"\xff" * 4096)
    done = salvage(path)
    outbox = Outbox(path)
    kept = [outbox.parcel("a", number).body for number in outbox.waiting("a", Priority.SAMPLES, 2000)]
    assert (kept == sorted({*kept} & {*bodies}), len(kept) >= 990) == (True, True)
    assert ("Some rows of parcels are lost" in done) == (len(kept) < 1000)
    assert (tmp_path / done.split()[-1].rstrip(".")).exists()


def test_a_repeat_is_not_heard_as_news(tmp_path):
    frames = list(Framer(1).frames(stories.trace(np.zeros(500)).cut(100)))
    bench = Bench(tmp_path).feed(frames, everything=True).feed(frames[:2], everything=True)
    assert [report.heard_ns["n1"] for report in bench.reports()] == [frames[-1].trace.end_ns] * 2
