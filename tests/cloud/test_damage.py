"""Damage in storage costs only itself and never passes in silence, and every loss is a gap."""

import shutil
import time

import numpy as np
import pytest
from msgspec.structs import replace

import stories
from clouds import ONE, Cloud
from parcels import NOW_NS, report, samples, take
from spanward.errors import InputError
from spanward.recordings.recording import Recording
from spanward.settings import Structure
from spanward.times import DAY_NS, FOREVER_NS, SECOND_NS
from spanward.wire.frames import Framer
from spanward.wire.messages import Gap, IntervalResult, NodeHealth, ShockEvent
from spanward_cloud.archive import gaps, parquet_files, upkeep
from spanward_cloud.archive import samples as stored
from spanward_cloud.archive.backup import back_up, restore
from spanward_cloud.archive.export import export
from spanward_cloud.archive.parts import Damaged, Part
from spanward_cloud.archive.verification import verify_backup, verify_cloud
from spanward_cloud.database.database import Database
from spanward_sim.player import frames_by_time

FRAMES = list(frames_by_time(stories.recorded(8, 8.05, nodes=2), boot=1))
START_NS = FRAMES[0].trace.start_ns


def filled(folder, rolls=True):
    """Three files or packs, of a minute each."""
    database = Database(folder)
    for start in range(0, len(FRAMES), 120):
        take(database, samples(FRAMES[start : start + 120]))
        if rolls:
            parquet_files.roll(database)
    return database, sorted(folder.glob("archive/*/*/*"))


def lost(database):
    """Each gap's node, start and length in seconds, and cause."""
    found = gaps.missing(database, "a", 0, FOREVER_NS)
    return sorted((g.node, round((g.start_ns - START_NS) / SECOND_NS), round(g.seconds), g.cause[:7]) for g in found)


def held_s(database):
    return sum(map(len, stored.read(database, "a", ["n1"], 0, FOREVER_NS))) / 100


def test_none_of_a_thousand_flipped_bits_changes_a_sample_in_silence(tmp_path):
    _, (path, *_) = filled(tmp_path / "cloud")
    content, random = path.read_bytes(), np.random.default_rng(0)
    sound = Part(0, 0, "", "file", content).table()
    expected = [(t.node, t.start_ns, t.rate_hz, t.scale_g, t.counts.tobytes()) for t in Recording([path])]
    footer = len(content) - int.from_bytes(content[-8:-4], "little")
    refused = 0
    for number in range(1000):  # Half of them fall in the footer.
        flipped = bytearray(content)
        flipped[random.integers(footer * (number % 2), len(content))] ^= 1 << random.integers(8)
        try:
            assert Part(0, 0, "", "file", bytes(flipped)).table() == sound
        except Damaged:
            refused += 1
        path.write_bytes(flipped)
        try:
            found = [(t.node, t.start_ns, t.rate_hz, t.scale_g, t.counts.tobytes()) for t in Recording([path])]
        except InputError:
            continue
        assert found == expected
    assert refused > 980


@pytest.mark.parametrize("fate", ["missing", "truncated", "flipped"])
def test_a_damaged_file_stops_no_backup_export_or_merge_and_a_backup_mends_it(tmp_path, fate):
    database, (_, path, _) = filled(tmp_path / "cloud")
    name, content = path.relative_to(database.folder).as_posix(), path.read_bytes()
    back_up(database.folder, tmp_path / "before", print)
    path.unlink()
    if fate != "missing":
        path.write_bytes(content[:5000] + (bytes([content[5000] ^ 1]) + content[5001:]) * (fate == "flipped"))
    copied = back_up(database.folder, tmp_path / "after", print)
    assert (copied.files, [*copied.damaged]) == (3, [name])
    assert [[*verify_backup(tmp_path / each, print).damaged] for each in ("before", "after")] == [[], [name]]
    assert export(database, "a", (0, FOREVER_NS), tmp_path / "out", "parquet", True, print)["samples"] == 24_000
    assert upkeep.merge(database, time.time_ns() + DAY_NS)
    assert lost(database) == [("n1", 60, 60, "damaged"), ("n2", 60, 60, "damaged")]
    assert gaps.tallies(database, "a", 0, FOREVER_NS)["n1"] == (120, 60, 1, 0)
    assert name in database.damage.problem(time.time_ns())
    assert [*verify_cloud(database.folder, print).damaged] == [name]
    assert verify_cloud(database.folder, print, repair=True, backup=tmp_path / "before").damaged == {}
    assert (lost(database), held_s(database), database.damage.problem(time.time_ns())) == ([], 180, None)


@pytest.mark.parametrize("meets", [parquet_files.roll, held_s, lambda d: [*parquet_files.frames_after(d, 0, 10**6)]])
def test_a_damaged_waiting_pack_costs_only_itself(tmp_path, meets):
    database, _ = filled(tmp_path, rolls=False)
    with database.transaction():
        database.connection.execute("UPDATE packs SET body = substr(body, 1, 99) WHERE id = 2")
    assert [*verify_backup(tmp_path, print).damaged] == ["row 2 of packs"]
    assert meets(database)
    assert (held_s(database), lost(database)) == (120, [("n1", 60, 60, "damaged"), ("n2", 60, 60, "damaged")])
    assert "waiting pack 2 of a" in database.damage.problem(time.time_ns())


@pytest.mark.parametrize("table", ["monitors", "cases", "intervals", "changes"])
def test_a_damaged_row_stops_nothing_and_drops_no_alarm(tmp_path, model, table):
    cloud = Cloud(tmp_path, model)
    cloud.stream(stories.later(12, damage=stories.DAMAGE))
    with cloud.database.transaction():
        cloud.database.connection.execute(
            f"UPDATE {table} SET body = substr(body, 1, 40) WHERE rowid = (SELECT max(rowid) FROM {table})"
        )
    assert [name.split()[-1] for name in verify_backup(tmp_path, print).damaged] == [table]
    cloud = Cloud(tmp_path, model)
    assert (cloud.status().state, len(cloud.tick())) == ("alarm", 1)
    cloud.database.cases.changes_after(0, 99), cloud.database.intervals.after(0, 99)  # As the feeds would.
    assert table.removesuffix("s") in cloud.problems()["Damaged data"]
    assert verify_cloud(tmp_path, print, repair=True).damaged == verify_backup(tmp_path, print).damaged == {}
    cloud.stream(stories.recorded(206, 230))
    assert [case.stage for case in cloud.tick()] == ["cleared"]


def test_a_damaged_row_of_the_inventory_is_seeded_again(tmp_path):
    cloud = Cloud(tmp_path)
    cloud.send([ShockEvent("n1", "z", START_NS, 1.0, 9.0)], structure="unlisted")
    with cloud.database.transaction():
        cloud.database.connection.execute("UPDATE structures SET settings = x'00'")
    again = Cloud(tmp_path)
    assert [shown.structure for shown in again.snapshot.structures()] == [Structure("unlisted"), *ONE]
    assert "of structures" in again.problems()["Damaged data"]


def test_a_damaged_page_of_the_database_is_repaired_and_its_loss_is_a_gap(tmp_path):
    database, _ = filled(tmp_path, rolls=False)
    take(database, report(1, heard_ns={"n1": 1}))
    database.close()
    content = bytearray((tmp_path / "record.sqlite").read_bytes())
    page = len(content) // 4096 - 10  # It is in the middle of the last pack.
    content[4096 * page : 4096 * (page + 1)] = b"\xff" * 4096
    (tmp_path / "record.sqlite").write_bytes(content)
    assert "record.sqlite" in verify_cloud(tmp_path, print).damaged
    assert verify_cloud(tmp_path, print, repair=True).damaged == {}
    database = Database(tmp_path)
    assert held_s(database) + gaps.tallies(database, "a", 0, FOREVER_NS)["n1"].lost_s == 180 > held_s(database) >= 120


def test_a_database_beyond_repair_names_itself_and_the_remedy(tmp_path):
    (tmp_path / "record.sqlite").write_bytes(b"junk" * 9999)
    with pytest.raises(InputError, match=r"record.sqlite is damaged beyond repair.*spanward restore"):
        verify_cloud(tmp_path, print, repair=True)


@pytest.mark.parametrize("start_ns", [6 * 10**18, -3600 * SECOND_NS])
def test_a_bad_date_from_an_older_gateway_costs_nothing_else(tmp_path, start_ns):
    odd = replace(FRAMES[0], trace=replace(FRAMES[0].trace, node="odd", start_ns=start_ns))
    shock = ShockEvent("n1", "z", START_NS, 1.0, 9.0)
    take(database := Database(tmp_path), samples([odd, *FRAMES]), report(2, [shock], {"odd": start_ns, "n1": 1}))
    parquet_files.roll(database)
    assert (held_s(database), len(database.cases.live()), len([*tmp_path.glob("misdated/a/*/*")])) == (180, 1, 1)


@pytest.mark.parametrize("from_s", [100, 30])
def test_a_restart_with_the_same_boot_id_loses_nothing(tmp_path, from_s):
    """Its clock runs on, or has gone back."""
    first, again = FRAMES[:200:2], list(Framer(1).frames(frame.trace for frame in FRAMES[2 * from_s :: 2][:40]))
    take(database := Database(tmp_path), *(samples(part) for part in (first, again[:15], again[15:], first, again)))
    assert database.connection.execute("SELECT total(samples) FROM packs").fetchone()[0] == 14_000


def test_what_was_lost_with_a_gateway_or_since_a_backup_is_a_gap(tmp_path):
    take(database := Database(tmp_path / "cloud"), samples(FRAMES[:40]))
    back_up(database.folder, tmp_path / "backup", print)
    take(database, samples(FRAMES[40:100]))
    database.close()
    shutil.rmtree(database.folder)
    restore(tmp_path / "backup", database.folder, print)
    rebooted = [replace(frame, boot=2) for frame in FRAMES[300:]]
    told = Gap("n1", START_NS + 20 * SECOND_NS, START_NS + 30 * SECOND_NS, 10, "outbox full")
    take(database := Database(database.folder), samples(FRAMES[100:200]), samples(rebooted), report(3, [told, told]))
    assert lost(database) == [
        ("n1", 20, 10, "outbox "),
        ("n1", 20, 20, "not hel"),
        ("n1", 100, 50, "not hel"),
        ("n2", 20, 30, "not hel"),
        ("n2", 100, 50, "not hel"),
    ]


@pytest.mark.parametrize("reboots", [False, True])
def test_a_pause_is_no_gap_and_a_lost_record_is(tmp_path, reboots):
    database, framer = Database(tmp_path), Framer(1)
    for hour in range(6):
        trace = stories.trace(np.zeros(60_000), start_ns=START_NS + 3600 * hour * SECOND_NS)
        frames = list((Framer(hour) if reboots else framer).frames(trace.cut(6000)))
        record = IntervalResult(trace.start_ns, trace.end_ns, (NodeHealth("n1", None, ()),), ())
        take(database, *[samples(frames)] * (hour != 4), report(hour + 1, [record], {"n1": trace.end_ns}))
    assert lost(database) == [("n1", 3 * 3600 + 600, 6600 if reboots else 600, "not hel")]


def test_what_a_metered_link_keeps_back_is_no_gap(tmp_path):
    heard = [report(n + 1, heard_ns={"n1": START_NS + 60 * n * SECOND_NS}, keeps_samples=True) for n in range(4)]
    Cloud(tmp_path).ingest.take([*heard, samples(FRAMES[:40]), samples(FRAMES[300:])], 0, NOW_NS)
    assert lost(Database(tmp_path)) == []


def test_the_feed_passes_a_damaged_file_that_held_the_end_of_its_roll(tmp_path):
    database = Database(tmp_path)
    for frames, structures in (FRAMES[:120], "ab"), (FRAMES[120:], "a"):
        take(database, *(samples(frames, structure=structure) for structure in structures))
        parquet_files.roll(database)
    next(tmp_path.glob("archive/b/*/*")).unlink()
    fed, after_id = 0, 0
    while chunks := [*parquet_files.frames_after(database, after_id, 10**6)]:
        fed, after_id = fed + sum(map(len, chunks)), chunks[-1][-1].id
    assert fed == len(FRAMES)


def shifted(frames, by_s):
    return [replace(f, trace=replace(f.trace, start_ns=f.trace.start_ns + by_s * SECOND_NS)) for f in frames]


def test_what_a_spare_gateway_missed_is_a_gap_only_where_no_gateway_brought_it(tmp_path):
    database, frames = Database(tmp_path), [frame for frame in FRAMES if frame.trace.node == "n1"]
    missed = Gap("n1", frames[10].trace.start_ns, frames[170].trace.start_ns + 3600 * SECOND_NS, 160, "not received")
    take(database, samples(frames[:50] + frames[60:90] + shifted(frames[90:], 3600)), report(1, [missed]))
    assert lost(database) == [("n1", 50, 10, "not rec")]


@pytest.mark.parametrize(("before_s", "after_s"), [(0, -30), (10**8, 10**8)])
def test_frames_that_are_lost_while_a_clock_is_wrong_are_a_gap(tmp_path, before_s, after_s):
    database, frames = Database(tmp_path), [frame for frame in FRAMES if frame.trace.node == "n1"]
    take(database, samples(shifted(frames[:60], before_s) + shifted(frames[100:], after_s)))
    assert sum(seconds for _, _, seconds, _ in lost(database)) == 40
