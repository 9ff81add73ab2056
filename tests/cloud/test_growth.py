"""Over the years, the database stays small, old results stay readable, and a backup writes only what is new."""

import sqlite3
from contextlib import closing
from pathlib import Path

import pytest
from msgspec.structs import replace

import stories
from clouds import Cloud
from spanward.edge.pipeline import Pipeline
from spanward.replaying import events_of
from spanward.times import DAY_NS, FOREVER_NS, HOUR_NS
from spanward_cloud.archive import upkeep
from spanward_cloud.archive.backup import back_up, restore
from spanward_cloud.archive.verification import verify_backup
from spanward_cloud.database.database import Database
from spanward_cloud.feeds.influx.feed import InfluxFeed, start_over
from spanward_cloud.housekeeping import ResultsUpkeep
from spanward_cloud.settings import Archive, Influx

ALL = "a", 0, FOREVER_NS


@pytest.fixture(scope="module")
def record(model):
    return list(events_of(stories.recorded(128, 129), Pipeline(model)))


def live(cloud, record, days):
    """Twelve records a day, on every fourth day."""
    for day in days[::4]:
        shifts_ns = (day * DAY_NS + (hour - 8) * HOUR_NS for hour in range(0, 24, 2))
        cloud.send([replace(e, start_ns=e.start_ns + by, end_ns=e.end_ns + by) for by in shifts_ns for e in record])


def tidy(database, now_ns=None, **settings):
    results_upkeep = ResultsUpkeep(Archive(**settings))
    while results_upkeep.step(database, now_ns):
        pass
    upkeep.sweep(database)


def used_bytes(database):
    query = "SELECT (page_count - freelist_count) * 4096 FROM pragma_page_count, pragma_freelist_count"
    return database.connection.execute(query).fetchone()[0]


def answers(database):
    return (
        [*map(tuple, database.windows(*ALL))],
        [*database.intervals.during(*ALL)],
        database.intervals.summaries(*ALL, 600),
        database.intervals.summaries(*ALL, 20),
        database.intervals.totals(*ALL),
        database.intervals.bodies("a", database.intervals.trend(*ALL)),
    )


def test_old_results_leave_the_database_and_every_answer_stays_the_same(tmp_path, model, record):
    cloud = Cloud(tmp_path, model)
    empty_bytes = used_bytes(database := cloud.database)
    live(cloud, record, range(80))
    before, whole_bytes, status = answers(database), used_bytes(database), cloud.ingest.monitors["a"].status()
    tidy(database)
    assert (len([*tmp_path.glob("results/a/*")]), answers(database)) == (12, before)
    assert Cloud(tmp_path, model).ingest.monitors["a"].status() == status
    tidy_bytes = used_bytes(database)
    live(cloud, record, range(80, 160))
    tidy(database)
    assert used_bytes(database) - tidy_bytes < 0.1 * (whole_bytes - empty_bytes)


def test_expiry_spares_the_days_of_alarms_and_leaves_summaries(tmp_path, model, record):
    live(cloud := Cloud(tmp_path, model), record, range(48))
    with (database := cloud.database).transaction():
        database.request_raw_data("a", record[0].end_ns + 4 * DAY_NS, record[0].end_ns + 4 * DAY_NS + 1)
    tidy(database, keep_results_days=60)
    assert len([*tmp_path.glob("results/a/*")]) == 4  # They are old, but have only just been written.
    tidy(database, cloud.now_ns + 61 * DAY_NS, keep_results_days=60)
    assert [path.name[:10] for path in tmp_path.glob("results/a/*")] == ["2025-06-11"]
    assert (len(database.intervals.summaries(*ALL, 600)), database.intervals.totals(*ALL).intervals) == (120, 144)


def test_a_damaged_day_file_costs_only_its_day(tmp_path, model, record):
    live(cloud := Cloud(tmp_path, model), record, range(48))
    tidy(cloud.database)
    path = min(tmp_path.glob("results/a/*"))
    path.write_bytes(path.read_bytes()[:-9])
    assert len([*cloud.database.intervals.during(*ALL)]) == 132
    assert path.name in cloud.problems()["Damaged data"]
    assert [Path(name).name for name in verify_backup(tmp_path, print).damaged] == [path.name]


def test_influxdb_gets_filed_results_after_an_outage_and_in_a_rebuild(tmp_path, model, record, influxdb):
    def fed():
        while feed.step(cloud.database):
            pass
        return influxdb.rows("SELECT count(modes_found) FROM survey")[0]["count"]

    live(cloud := Cloud(tmp_path, model), record, range(0, 36))
    feed = InfluxFeed(Influx(influxdb.url), cloud.snapshot)
    tidy(cloud.database)
    assert (len([*tmp_path.glob("results/a/*")]), fed()) == (1, 108)
    feed._influx._post("/query", {"db": "spanward", "q": 'DROP MEASUREMENT "survey"'}, b"")
    start_over(cloud.database)
    assert fed() == 108


def rows_of(folder):
    with closing(sqlite3.connect(folder / "record.sqlite")) as connection:
        names = [n for (n,) in connection.execute("SELECT name FROM sqlite_schema WHERE type = 'table'")]
        return {n: sorted(connection.execute(f"SELECT * FROM {n}"), key=repr) for n in names if n != "identity"}


def test_a_second_backup_writes_only_what_is_new_and_restores_whole(tmp_path, model, record):
    live(cloud := Cloud(tmp_path / "cloud", model), record, range(48))
    tidy(cloud.database)
    back_up(cloud.database.folder, backup := tmp_path / "backup", print)
    before = (backup / "record.sqlite").read_bytes()
    live(cloud, record, [48])
    tidy(cloud.database)
    assert [path.partition("/")[0] for path in back_up(cloud.database.folder, backup, print).paths] == ["results"]
    after = (backup / "record.sqlite").read_bytes()
    changed = sum(before[at : at + 4096] != after[at : at + 4096] for at in range(0, len(after), 4096))
    assert changed * 4096 < 0.35 * len(after)
    assert rows_of(backup) == rows_of(cloud.database.folder)
    restore(backup, tmp_path / "restored", print)
    assert answers(Database(tmp_path / "restored")) == answers(cloud.database)


def test_a_backup_that_is_cut_short_is_still_the_earlier_one(tmp_path, model, record):
    live(cloud := Cloud(tmp_path / "cloud", model), record, [0])
    back_up(cloud.database.folder, tmp_path / "backup", print)
    before = rows_of(tmp_path / "backup")
    live(cloud, record, [4])
    (cloud.database.folder / "folder.key").mkdir()  # It is copied last, and cannot be.
    with pytest.raises(IsADirectoryError):
        back_up(cloud.database.folder, tmp_path / "backup", print)
    assert rows_of(tmp_path / "backup") == before
