"""A structure's stream on its outbox, and the uplink, with a clock that the test winds."""

import sqlite3

import numpy as np
import pytest
from msgspec.structs import replace

import stories
from gateways import Bench
from spanward.edge.sequences import Place
from spanward.errors import InputError
from spanward.wire.frames import encode_frame
from spanward.wire.messages import (
    Gap,
    IntervalResult,
    ShockEvent,
    WindowResult,
    decode_parcel,
)
from spanward.wire.packs import unpack
from spanward_gateway.cap import make_room
from spanward_gateway.outbox import Outbox, ParcelContent, Priority
from spanward_gateway.uplink import Uplink
from spanward_sim.player import frames_by_time
from spanward_sim.scenario import Shock


@pytest.fixture(scope="module")
def frames():
    traces = stories.recorded(128, 128.4, 10, nodes=3, shocks=(Shock("impact", 128.25, 1.5, 44),))
    return [replace(frame, held=True) for frame in frames_by_time(traces, boot=1)]


def test_any_number_of_power_cuts_change_no_event_and_no_sample(tmp_path, model, frames):
    calm = Bench(tmp_path / "calm", model).feed(frames, everything=True)
    assert {type(event) for event in calm.events()} == {WindowResult, ShockEvent, IntervalResult}
    done = 0
    for cut in (*sorted(np.random.default_rng(0).integers(1, len(frames), 12).tolist()), len(frames)):
        # The nodes repeat some frames, and the last few that were taken never reach the disk.
        bench = Bench(tmp_path, model).feed(frames[max(done - 9, 0) : cut], everything=cut == len(frames))
        for frame in frames[cut : cut + 5]:
            bench.stream.take(frame, encode_frame(frame))
        done = cut
    assert bench.events() == calm.events()
    assert bench.packed() == calm.packed() == sorted(map(encode_frame, frames))


def test_a_failed_commit_is_made_again_whole(tmp_path, frames):
    bench = Bench(tmp_path).feed(frames[:30])
    for frame in frames[30:60]:
        bench.stream.take(frame, encode_frame(frame))
    with pytest.raises(sqlite3.OperationalError), bench.outbox.transaction():
        bench.stream.write(0, everything=True)
        raise sqlite3.OperationalError("database or disk is full")
    assert bench.feed(frames[60:90], everything=True).packed() == sorted(map(encode_frame, frames[:90]))
    assert bench.outbox.size_bytes == Bench(tmp_path).outbox.size_bytes


def test_a_frame_that_follows_a_lost_one_waits_unless_the_node_has_let_that_go(tmp_path, frames):
    n1_frames = frames[::3]
    bench = Bench(tmp_path).feed(n1_frames[:5])
    assert bench.stream.take(replace(n1_frames[7], follows=True), b"") is Place.EARLY
    assert bench.stream.take(n1_frames[3], b"") is Place.REPEAT
    gap = Gap("n1", n1_frames[5].trace.start_ns, n1_frames[7].trace.start_ns, 2, "not received")
    assert bench.feed(n1_frames[7:9], everything=True).events() == [gap]


def test_a_node_that_restarts_with_the_same_boot_id_loses_nothing(tmp_path, frames):
    n1_frames = frames[::3]
    again = [replace(frame, sequence=number) for number, frame in enumerate(n1_frames[20:30])]
    bench = Bench(tmp_path).feed(n1_frames[:15] + again + again[:3], everything=True)
    assert bench.packed() == sorted(map(encode_frame, n1_frames[:15] + again))
    assert bench.events() == [
        Gap("n1", n1_frames[15].trace.start_ns, n1_frames[20].trace.start_ns, None, "node restarted")
    ]


def test_at_its_cap_the_oldest_samples_go_no_result_does_and_the_cloud_is_told_which(tmp_path, frames, caplog):
    bench = Bench(tmp_path).feed(frames, everything=True)
    before = bench.events()
    with bench.outbox.transaction():
        make_room(bench.outbox, 500_000, "g")
    assert 400_000 < bench.outbox.size_bytes <= 500_000
    kept = bench.packed()
    assert kept == sorted(map(encode_frame, frames[-len(kept) :]))
    gone = frames[: -len(kept)]
    start_ns, end_ns = gone[0].trace.start_ns, gone[-1].trace.end_ns
    assert bench.events() == before + [Gap(f"n{n}", start_ns, end_ns, len(gone) // 3, "outbox full") for n in (1, 2, 3)]
    assert f"gave up {len(gone) // 3} frames of a node n2, 2025-06-07 08:00:00 UTC to" in caplog.text


def test_events_mode_sends_a_sample_and_what_is_asked_for(tmp_path, model, frames):
    def minutes_sent():
        starts_ns = {f.trace.start_ns for body in bench.bodies(Priority.SAMPLES) for f in unpack(body)}
        whole = np.bincount([(start_ns - zero_ns) // (60 * 10**9) for start_ns in starts_ns])
        return np.flatnonzero(whole == 60).tolist()

    zero_ns = frames[0].trace.start_ns
    bench = Bench(tmp_path, model, mode="events", batch_s=10).feed(frames[: 3 * 60 * 20])
    assert minutes_sent() == list(range(10))
    bench.stream.wanted_ns = [(zero_ns + start * 60 * 10**9, zero_ns + (start + 1) * 60 * 10**9) for start in (14, 22)]
    bench.outbox.release("a", bench.stream.wanted_ns)
    bench.feed(frames[3 * 60 * 20 :])
    assert minutes_sent() == [*range(10), 14, 22]
    events, sent = bench.events(), bench.packed()
    make_room(bench.outbox, bench.outbox.backlog_bytes + 1000, "g")
    assert (bench.packed(Priority.KEPT), bench.packed(), bench.events()) == ([], sent, events)


def test_events_mode_sends_everything_until_there_is_a_model(tmp_path, frames):
    assert len(Bench(tmp_path, mode="events").feed(frames[:300], everything=True).packed()) == 300


def test_a_file_from_a_newer_release_is_refused(tmp_path):
    sqlite3.connect(tmp_path / "outbox.sqlite").execute("PRAGMA user_version = 99")
    with pytest.raises(InputError, match="newer Spanward"):
        Bench(tmp_path)


def test_everything_arrives_over_a_link_that_loses_a_third_and_the_urgent_goes_first(tmp_path):
    outbox, random, sent, arrived = Outbox(tmp_path / "outbox.sqlite"), np.random.default_rng(0), [], []
    priorities = [Priority.SAMPLES] * 40 + [Priority.REPORT] * 20 + [Priority.URGENT]
    outbox.put("a", (ParcelContent(priority, bytes([number])) for number, priority in enumerate(priorities)))
    uplink = Uplink("a", outbox, lambda _, payload, __: sent.append(decode_parcel(payload)))
    for now_s in range(1000):
        uplink.send_due(now_s)
        for parcel in sent:
            if now_s < 2 or random.random() > 1 / 3:
                arrived.append(parcel.body[0])
                outbox.free("a", [parcel.number])
                uplink.acknowledged([parcel.number], now_s)
        sent.clear()
    assert (sorted(arrived), outbox.size_bytes) == (list(range(61)), 0)
    assert arrived[:2] == [60, 40]
