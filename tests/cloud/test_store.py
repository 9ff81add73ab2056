"""The record, and what is fed from it."""

import numpy as np
import pytest
from msgspec.structs import replace

import stories
from spanward.traces.recording import Recording
from spanward.wire import topics
from spanward.wire.client import Received
from spanward.wire.frames import encode_frame
from spanward.wire.messages import Batch, Jolt, encode
from spanward_cloud.alarms import Alarm, Finding
from spanward_cloud.grafana.annotations import AnnotationFeed
from spanward_cloud.ingest import Ingest
from spanward_cloud.settings import Influx, Service
from spanward_cloud.store import archive
from spanward_cloud.store.influx import InfluxFeed
from spanward_cloud.store.models import ModelShelf
from spanward_cloud.store.record import Record
from spanward_cloud.workers import Outage
from spanward_sim.player import frames_by_time

FRAMES = list(frames_by_time(stories.recorded(8, 8.05, nodes=2), boot=1))
ALARM = Alarm("a", "structural", stories.START_NS, Finding("structural", ("n1",), 'A "quoted", <b>odd</b> text\\', 0))


@pytest.fixture
def record(tmp_path):
    return Record(tmp_path)


def ingest(record):
    return Ingest(record, ModelShelf(record.folder, {}), [])


def batch(number, frames, events=()):
    return Received(
        topics.batch("a"), encode(Batch("g", number, None, [*map(encode_frame, frames)], [*map(encode, events)]))
    )


def stored(record):
    found = []
    while chunks := list(archive.frames_after(record, found[-1].id if found else 0, 50)):
        found += [frame for chunk in chunks for frame in chunk]
    return [encode_frame(each.frame) for each in found]


def test_repeats_and_reordering_store_each_frame_once_and_gaps_are_counted(record):
    messages = [batch(1, FRAMES[:100]), batch(2, FRAMES[200:]), batch(2, FRAMES[200:])]
    assert ingest(record).take(messages, 0) == {"g": [1, 2, 2]}
    assert record.missing_frames("a") == {"n1": 50, "n2": 50}
    archive.roll(record)
    ingest(record).take([batch(3, FRAMES[::-1])], 0)
    assert record.missing_frames("a") == {"n1": 0, "n2": 0}
    assert sorted(stored(record)) == sorted(map(encode_frame, FRAMES))


def test_the_archive_reads_as_a_recording(record):
    ingest(record).take([batch(1, FRAMES)], 0)
    assert archive.roll(record) == len(FRAMES)
    traces = list(Recording([record.folder / "archive" / "a"]))
    assert np.array_equal(np.vstack([t.counts for t in traces]), np.vstack([f.trace.counts for f in FRAMES]))


def test_a_malformed_message_is_counted_and_spares_its_neighbours(record):
    taker = ingest(record)
    holed = Received(topics.batch("a"), encode(Batch("g", 1, None, [b"junk", encode_frame(FRAMES[0])], [b"junk"])))
    assert taker.take([Received(topics.batch("a"), b"junk"), Received(topics.batch(".."), b""), holed], 0) == {"g": [1]}
    assert (taker.refusals.total, len(stored(record))) == (4, 1)


def test_an_alarm_outlasts_a_restart_and_green_does_not(record):
    first = ingest(record)
    first.take([batch(1, FRAMES)], 1000)
    assert [first.statuses(now_s)[0].state for now_s in (1001, 1200)] == ["learning", "cannot tell"]
    first.take([batch(2, [], [Jolt("n1", "z", stories.START_NS, 1.0, 9.0)])], 1200)
    (status,) = ingest(record).statuses(0)
    assert (status.state, [node.condition for node in status.nodes]) == ("alarm", ["no data"] * 2)


def drain(feed, record):
    while feed.step(record):
        pass


def test_influxdb_catches_up_from_the_archive_after_an_outage(record, influxdb):
    feed = InfluxFeed(Influx(influxdb.url), list)
    ingest(record).take([batch(1, FRAMES[:50])], 0)
    drain(feed, record)
    influxdb.kill()
    ingest(record).take([batch(2, FRAMES[50:300])], 0)
    with pytest.raises(Outage):
        feed.step(record)
    archive.roll(record)
    ingest(record).take([batch(3, FRAMES[300:])], 0)
    with record.transaction():
        record.add_alarm_change(ALARM)
    influxdb.start()
    drain(feed, record)
    rows = influxdb.rows("SELECT x, y, z FROM acceleration WHERE node = 'n2'")
    assert [[row[axis] for axis in "xyz"] for row in rows] == np.vstack([f.trace.counts for f in FRAMES[1::2]]).tolist()
    assert influxdb.rows("SELECT message FROM alarm")[0]["message"] == ALARM.finding.message


def test_lines_that_influxdb_refuses_block_nothing(record, influxdb, caplog):
    feed = InfluxFeed(Influx(influxdb.url), list)
    feed._write(f'acceleration,node=x,structure=a z="text" {FRAMES[0].trace.start_ns}\n'.encode())
    ingest(record).take([batch(1, FRAMES[:2])], 0)
    drain(feed, record)
    assert "refused some lines" in caplog.text
    assert len(influxdb.rows("SELECT * FROM vibration")) == 2


def test_an_alarm_is_one_annotation_even_when_an_answer_is_lost(record, grafana, monkeypatch):
    monkeypatch.setenv("TOKEN", grafana.TOKEN)
    feed = AnnotationFeed(Service(grafana.url, "TOKEN"))
    with record.transaction():
        record.add_alarm_change(ALARM)
        record.add_alarm_change(replace(ALARM, cleared_ns=ALARM.raised_ns + 10**9))
    grafana.failures.append(503)
    with pytest.raises(Outage, match="503"):
        feed.step(record)
    drain(feed, record)
    (annotation,) = grafana.annotations
    assert annotation["timeEnd"] - annotation["time"] == 1000
    assert "&lt;b&gt;" in annotation["text"]
