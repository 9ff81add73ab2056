import sqlite3

import numpy as np
import pytest

import stories
from spanward.errors import InputError
from spanward.wire.frames import Frame, encode_frame
from spanward.wire.messages import Ack, Batch, Jolt, decode_batch, encode
from spanward_gateway.outbox import Outbox
from spanward_gateway.uplink import Uplink

FRAME = encode_frame(Frame(0, 0, stories.trace(np.zeros(500))))


def filled(path, count, cap_bytes=10**9):
    outbox = Outbox(path / "outbox.sqlite", cap_bytes)
    outbox.put(("a", Batch("g", n, None, [FRAME], [encode(Jolt("n1", "z", n, 1, 9))] * (n % 2))) for n in range(count))
    return outbox


def held(outbox):
    return [decode_batch(row[-1]) for row in outbox.after(0, 1000)]


def test_batches_outlast_a_restart_until_they_are_freed(tmp_path):
    outbox = filled(tmp_path, 3)
    outbox.free([1, 99])
    reopened = filled(tmp_path, 0)
    assert [batch.id for batch in held(reopened)] == [0, 2]
    assert reopened.size_bytes == outbox.size_bytes


def test_at_its_cap_the_oldest_samples_go_and_no_event_does(tmp_path, caplog):
    batches = held(filled(tmp_path, 10, cap_bytes=4000))
    assert [batch.id for batch in batches if batch.frames] == [7, 8, 9]
    assert [batch.id for batch in batches if batch.events] == [1, 3, 5, 7, 9]
    assert caplog.text.count("gave up 1 frames of a, 2025-06-02 00:00:00 UTC to 2025-06-02 00:00:05 UTC") == 7


def test_a_file_from_a_newer_release_is_refused(tmp_path):
    sqlite3.connect(tmp_path / "outbox.sqlite").execute("PRAGMA user_version = 99")
    with pytest.raises(InputError, match="newer Spanward"):
        filled(tmp_path, 0)


def test_everything_arrives_over_a_link_that_loses_a_third(tmp_path):
    outbox, random, sent, arrived = filled(tmp_path, 60), np.random.default_rng(0), [], set()
    uplink = Uplink(outbox, lambda _, payload: sent.append(decode_batch(payload).id))
    for now_s in range(1000):
        uplink.pump(now_s)
        for batch in sent:
            if random.random() > 1 / 3:
                arrived.add(batch)
                uplink.acknowledged(Ack([batch]), now_s)
        sent.clear()
    assert (arrived, held(outbox), outbox.size_bytes) == (set(range(60)), [], 0)
