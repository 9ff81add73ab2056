"""The database and the archive, and what is fed from them."""

import threading

import numpy as np
import pytest
from msgspec.structs import replace

import stories
from parcels import samples, take
from services import eventually
from spanward.errors import InputError
from spanward.monitor.alarms import Alarm, Finding
from spanward.recordings.recording import Recording
from spanward.wire.frames import Framer
from spanward_cloud.archive import parquet_files
from spanward_cloud.archive.backup import back_up, restore
from spanward_cloud.background import Outage
from spanward_cloud.database.database import Database
from spanward_cloud.feeds.influx.feed import InfluxFeed, start_over
from spanward_cloud.settings import Influx
from spanward_cloud.status.snapshot import StatusSnapshot
from spanward_sim.player import frames_by_time

FRAMES = list(frames_by_time(stories.recorded(8, 8.05, nodes=2), boot=1))
ALARM = Alarm("a", "structural", stories.START_NS, Finding("structural", ("n1",), 'A "quoted", <b>odd</b> text\\', 0))


@pytest.fixture
def database(tmp_path):
    return Database(tmp_path)


def test_the_archive_reads_as_a_recording(database):
    take(database, samples(FRAMES))
    assert parquet_files.roll(database) == len(FRAMES)
    traces = list(Recording([database.folder / "archive" / "a"]))
    assert np.array_equal(np.vstack([t.counts for t in traces]), np.vstack([f.trace.counts for f in FRAMES]))


def test_a_backup_taken_during_ingest_restores_whole(database, tmp_path_factory):
    def stream():
        connected = Database(database.folder)
        for start in range(0, len(FRAMES), 6):
            take(connected, samples(FRAMES[start : start + 6]))
            if start % 30 == 0:
                parquet_files.roll(connected)

    copy, restored = tmp_path_factory.mktemp("copy"), tmp_path_factory.mktemp("restored")
    (writer := threading.Thread(target=stream)).start()
    eventually(lambda: len(list(database.folder.glob("archive/*/*/*"))) > 1)
    back_up(database.folder, copy, print)
    restore(copy, restored, print)
    writer.join()
    take(revived := Database(restored), samples(FRAMES))  # The gateway resends what it still held.
    parquet_files.roll(revived)
    assert sum(map(len, Recording([restored / "archive"]))) == 100 * len(FRAMES)
    files = len(list(database.folder.glob("archive/*/*/*"))) - len(list(copy.glob("archive/*/*/*")))
    assert back_up(database.folder, copy, print).files <= files + 2
    with pytest.raises(InputError, match="already holds a database"):
        restore(copy, restored, print)
    with pytest.raises(InputError, match="does not continue"):
        back_up(restored, copy, print)


def drain(feed, database):
    while feed.step(database):
        pass


def test_influxdb_catches_up_from_the_archive_after_an_outage(database, influxdb):
    feed = InfluxFeed(Influx(influxdb.url), StatusSnapshot())
    take(database, samples(FRAMES[:50]))
    drain(feed, database)
    influxdb.kill()
    take(database, samples(FRAMES[50:300]))
    with pytest.raises(Outage):
        feed.step(database)
    parquet_files.roll(database)
    take(database, samples(FRAMES[300:]))
    with database.transaction():
        database.cases.follow(ALARM, 0)
    influxdb.start()
    drain(feed, database)
    rows = influxdb.rows("SELECT x, y, z FROM acceleration WHERE node = 'n2'")
    assert [[row[axis] for axis in "xyz"] for row in rows] == np.vstack([f.trace.counts for f in FRAMES[1::2]]).tolist()
    assert influxdb.rows("SELECT message FROM alarm")[0]["message"] == ALARM.finding.message


@pytest.mark.parametrize("loss", ['DROP DATABASE "spanward"', 'DROP MEASUREMENT "acceleration"'])
def test_influxdb_is_rebuilt_from_the_database(database, influxdb, loss):
    feed = InfluxFeed(Influx(influxdb.url), StatusSnapshot())
    take(database, samples(FRAMES[:50]))
    parquet_files.roll(database)
    drain(feed, database)
    feed._influx._post("/query", {"db": "spanward", "q": loss}, b"")
    if "MEASUREMENT" in loss:  # The feed notices a missing database by itself.
        start_over(database)
    take(database, samples(FRAMES[50:60]))
    drain(feed, database)
    assert influxdb.rows("SELECT count(z) FROM acceleration")[0]["count"] == 6000


def test_a_fast_or_jumping_clock_overwrites_nothing_in_influxdb(database, influxdb):
    traces = [frame.trace for frame in FRAMES[:40:2]]
    fast = list(Framer(1).frames(replace(t, start_ns=t.start_ns - n * 20_000_000) for n, t in enumerate(traces)))
    jumped = Framer(2).frames(replace(trace, counts=trace.counts * 0) for trace in traces[3:9])
    take(database, samples(fast[12:]), samples(fast[:12]), samples(jumped))
    drain(InfluxFeed(Influx(influxdb.url), StatusSnapshot()), database)
    found = sorted(row["z"] for row in influxdb.rows("SELECT z FROM acceleration"))
    assert found == sorted(np.concatenate([trace.counts[:, 2] for trace in traces]).tolist())


def test_lines_that_influxdb_refuses_block_nothing(database, influxdb, caplog):
    feed = InfluxFeed(Influx(influxdb.url), StatusSnapshot())
    feed._influx.write(f'acceleration,node=x,structure=a z="text" {FRAMES[0].trace.start_ns}\n'.encode())
    take(database, samples(FRAMES[:2]))
    drain(feed, database)
    assert "refused some lines" in caplog.text
    assert influxdb.rows("SELECT count(x) FROM acceleration") == []
    assert database.cursor("influxdb frames") == 1
