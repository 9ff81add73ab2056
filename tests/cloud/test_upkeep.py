"""The archive over time, on disk and on a real S3 server."""

import time

import numpy as np
import pytest

import services
import stories
from clouds import Cloud
from parcels import samples, take
from spanward.times import DAY_NS, FOREVER_NS
from spanward.traces.recording import Recording
from spanward_cloud.board import Board
from spanward_cloud.housekeeping import Keeper, disk_warning
from spanward_cloud.settings import Archive, Influx
from spanward_cloud.store import archive, places, upkeep
from spanward_cloud.store import samples as stored
from spanward_cloud.store.backup import back_up, restore
from spanward_cloud.store.influx import InfluxFeed, start_over
from spanward_cloud.store.record import Record
from spanward_sim.player import frames_by_time

FRAMES = list(frames_by_time(stories.recorded(8, 8.05, nodes=2), boot=1))
TOMORROW_NS = time.time_ns() + DAY_NS


@pytest.fixture(scope="module")
def s3(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch, services.S3(tmp_path_factory.mktemp("s3"), patch) as server:
        yield server


@pytest.fixture(params=["disk", "s3"])
def settings(request):
    return Archive("s3://bridges/site", request.getfixturevalue("s3").url) if request.param == "s3" else Archive()


def fill(record, settings, frames=FRAMES):
    for start in range(0, len(frames), 60):
        take(record, samples(frames[start : start + 60]))
        archive.roll(record)
    tidy(record, settings)


def tidy(record, settings):
    keeper = Keeper(settings)
    while keeper.step(record):
        pass


def files(record):
    return record.database.execute("SELECT * FROM archive").fetchall()


def is_whole(record):
    found = stored.read(record, "a", ["n2"], 0, FOREVER_NS)
    return np.array_equal(np.vstack([t.counts for t in found]), np.vstack([f.trace.counts for f in FRAMES[1::2]]))


def test_small_files_are_merged_once_their_day_has_settled(tmp_path, settings):
    fill(record := Record(tmp_path / "cloud"), settings)
    parts = files(record)
    assert (len(parts), is_whole(record)) == (6, True)
    back_up(record.folder, tmp_path / "copy", print)
    assert upkeep.merge(record, TOMORROW_NS)
    tidy(record, settings)
    assert (len(files(record)), is_whole(record)) == (1, True)
    assert len(list(record.folder.glob("archive/*/*/*"))) == (settings.bucket is None)
    for part in parts:
        with pytest.raises(FileNotFoundError):
            places.read(record.place(part["bucket"]), part["path"])
    back_up(record.folder, tmp_path / "copy", print)
    restore(tmp_path / "copy", tmp_path / "restored", print)
    assert is_whole(Record(tmp_path / "restored"))
    if settings.bucket is None:  # the backup has the merged file beside its parts
        assert sum(map(len, Recording([tmp_path / "copy" / "archive"]))) == 100 * len(FRAMES)


@pytest.mark.parametrize("dying", ["write", "delete"])
def test_a_merge_that_dies_loses_and_leaves_nothing(tmp_path, settings, monkeypatch, dying):
    fill(record := Record(tmp_path), settings)

    real = getattr(places, dying)

    def die(*given):
        real(*given)
        raise OSError("killed")

    with monkeypatch.context() as patch, pytest.raises(OSError, match="killed"):
        patch.setattr(places, dying, die)
        upkeep.merge(record, TOMORROW_NS)
    assert is_whole(record)
    tidy(record, settings)
    assert is_whole(record)
    assert len(list(record.folder.glob("archive/*/*/*"))) == sum(file["bucket"] is None for file in files(record))


def test_influxdb_gets_merged_files_after_an_outage_and_in_a_rebuild(tmp_path, settings, influxdb):
    record, feed = Record(tmp_path / "cloud"), InfluxFeed(Influx(influxdb.url), Board())

    def fed():
        while feed.step(record):
            pass
        return influxdb.rows("SELECT count(z) FROM acceleration")[0]["count"]

    fill(record, settings, FRAMES[:120])
    assert fed() == 12_000
    fill(record, settings, FRAMES[120:300])
    upkeep.merge(record, TOMORROW_NS)
    fill(record, settings, FRAMES[300:])
    assert fed() == 36_000
    feed._influx._post("/query", {"db": "spanward", "q": 'DROP MEASUREMENT "acceleration"'}, b"")
    start_over(record)
    assert fed() == 36_000


def test_only_old_data_that_nobody_asked_for_expires(tmp_path, settings):
    fill(record := Record(tmp_path), settings)
    with record.transaction():
        record.want("a", FRAMES[70].trace.start_ns, FRAMES[80].trace.start_ns)
    assert not upkeep.expire(record, 30, TOMORROW_NS)  # it is old, but has only just been loaded
    assert upkeep.expire(record, 30, TOMORROW_NS + 30 * DAY_NS)
    assert [t.start_ns for t in stored.read(record, "a", ["n1"], 0, FOREVER_NS)] == [
        f.trace.start_ns for f in FRAMES[60:120:2]
    ]


def test_files_wait_on_disk_while_the_bucket_refuses(tmp_path, s3):
    fill(record := Record(tmp_path), Archive())
    with pytest.raises(OSError):
        tidy(record, Archive("s3://bridges/site", f"http://127.0.0.1:{services.free_port()}"))
    assert is_whole(record)
    tidy(record, Archive("s3://bridges/site", s3.url))
    assert (is_whole(record), list(record.folder.glob("archive/*/*/*"))) == (True, [])


def test_a_filling_disk_is_an_alarm_a_month_ahead(tmp_path):
    cloud, now_ns = Cloud(tmp_path), time.time_ns()
    warnings = [disk_warning(cloud.record, (400 - 10 * day) * 10**9, 30, now_ns + day * DAY_NS) for day in range(13)]
    assert warnings.count(None) == 11
    assert "full in about 29 days" in warnings[11]
    for warning, live in ((warnings[11], 1), (warnings[12], 1), (None, 0)):
        cloud.ingest.look_round(None, 0, now_ns, warning)
        assert [case.alarm.finding.message for case in cloud.record.cases.live()] == [warning] * live
