"""The tables of the cloud's database. Change them only by adding a migration. A new file runs them all."""

import sqlite3
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from pathlib import Path

from spanward.errors import InputError
from spanward.files import locked
from spanward.sqlite import Migration, open_database, run_script
from spanward_cloud.database import version_1

NAME = "record.sqlite"
VERSION = 2

_VERSION_1 = """
    -- Tells a record from its copies.
    CREATE TABLE identity (id INTEGER NOT NULL, copy_of INTEGER);
    INSERT INTO identity VALUES (random(), NULL);
    -- New frames, until they move to the archive.
    CREATE TABLE packs (
        id INTEGER PRIMARY KEY AUTOINCREMENT,
        structure TEXT NOT NULL, fit INTEGER NOT NULL, samples INTEGER NOT NULL,
        start_ns INTEGER NOT NULL, end_ns INTEGER NOT NULL, body BLOB NOT NULL
    );
    -- The unbroken stretches of frames that the record holds.
    CREATE TABLE coverage (
        structure TEXT NOT NULL, node TEXT NOT NULL, start_ns INTEGER NOT NULL, end_ns INTEGER NOT NULL,
        boot INTEGER NOT NULL, first INTEGER NOT NULL, last INTEGER NOT NULL, misdated INTEGER NOT NULL
    );
    CREATE INDEX coverage_by_time ON coverage (structure, node, end_ns, start_ns, misdated);
    -- What gateways have reported as lost. A late frame may yet fill it.
    CREATE TABLE gaps (
        id INTEGER PRIMARY KEY AUTOINCREMENT,
        structure TEXT NOT NULL, node TEXT NOT NULL, start_ns INTEGER NOT NULL, end_ns INTEGER NOT NULL,
        frames INTEGER, cause TEXT NOT NULL
    );
    CREATE INDEX gaps_by_time ON gaps (structure, end_ns);
    -- Files written together share `last_id`, the highest pack id in any of them. A merged file has none, and is
    -- `unfed` while InfluxDB may lack some of it. Without a `bucket`, a file is in the cloud's folder.
    CREATE TABLE archive (
        path TEXT PRIMARY KEY, structure TEXT NOT NULL, last_id INTEGER, unfed INTEGER NOT NULL DEFAULT 0,
        start_ns INTEGER NOT NULL, end_ns INTEGER NOT NULL, samples INTEGER NOT NULL,
        written_s INTEGER NOT NULL DEFAULT (strftime('%s', 'now')), bucket TEXT
    );
    CREATE INDEX local_files ON archive (path) WHERE bucket IS NULL;
    CREATE INDEX unfed_files ON archive (path) WHERE unfed;
    CREATE TABLE litter (bucket TEXT, path TEXT NOT NULL);
    CREATE TABLE disk (at_ns INTEGER NOT NULL, free_bytes INTEGER NOT NULL);
    CREATE INDEX archive_by_id ON archive (last_id);
    CREATE INDEX archive_by_time ON archive (structure, end_ns, start_ns);
    -- The last report weighed from each outbox, and those that wait for an earlier one.
    CREATE TABLE streams (structure TEXT, stream INTEGER, last INTEGER NOT NULL, PRIMARY KEY (structure, stream));
    CREATE TABLE early_reports (
        structure TEXT, stream INTEGER, number INTEGER, after INTEGER NOT NULL, body BLOB NOT NULL,
        PRIMARY KEY (structure, stream, number)
    );
    CREATE TABLE unreadable (topic TEXT NOT NULL, body BLOB NOT NULL);
    CREATE TABLE wanted (
        id INTEGER PRIMARY KEY AUTOINCREMENT,
        structure TEXT NOT NULL, since_ns INTEGER NOT NULL, until_ns INTEGER NOT NULL,
        UNIQUE (structure, since_ns, until_ns)
    );
    -- `aside` marks results and surveys that came out of their time.
    CREATE TABLE results (
        id INTEGER PRIMARY KEY AUTOINCREMENT,
        structure TEXT NOT NULL, node TEXT NOT NULL, start_ns INTEGER NOT NULL, end_ns INTEGER NOT NULL,
        rms_g REAL NOT NULL, threshold_g REAL NOT NULL, temperature_c REAL,
        model TEXT, score REAL, doubt TEXT, aside INTEGER NOT NULL
    );
    CREATE INDEX results_by_time ON results (structure, end_ns);
    CREATE TABLE jolts (
        id INTEGER PRIMARY KEY AUTOINCREMENT,
        structure TEXT NOT NULL, node TEXT NOT NULL, axis TEXT NOT NULL, end_ns INTEGER NOT NULL,
        peak_g REAL NOT NULL, over_usual REAL NOT NULL
    );
    CREATE INDEX jolts_by_time ON jolts (structure, end_ns);
    -- Each survey as JSON, with its summary.
    CREATE TABLE surveys (
        id INTEGER PRIMARY KEY AUTOINCREMENT,
        structure TEXT NOT NULL, end_ns INTEGER NOT NULL, aside INTEGER NOT NULL,
        summary BLOB NOT NULL, body BLOB NOT NULL
    );
    -- A narrow row for each survey, for long periods. Evidence is -1 where there was none. One is `calm` if
    -- nothing was under alarm or watch, and neither if it came out of its time.
    CREATE TABLE trend (
        structure TEXT, end_ns INTEGER, survey INTEGER, evidence REAL NOT NULL, seconds REAL NOT NULL,
        has_modes INTEGER NOT NULL, windows INTEGER NOT NULL, damaged INTEGER NOT NULL, calm INTEGER,
        PRIMARY KEY (structure, end_ns, survey)
    ) WITHOUT ROWID;
    -- Each alarm as it stands, as JSON, and every step that brought it there.
    CREATE TABLE cases (
        id TEXT PRIMARY KEY, structure TEXT NOT NULL, raised_ns INTEGER NOT NULL, cleared_ns INTEGER,
        live INTEGER NOT NULL, body BLOB NOT NULL
    );
    CREATE INDEX cases_by_time ON cases (raised_ns, structure, cleared_ns);
    CREATE INDEX live_cases ON cases (raised_ns) WHERE live;
    CREATE TABLE changes (
        id INTEGER PRIMARY KEY AUTOINCREMENT, alarm TEXT NOT NULL, at_ns INTEGER NOT NULL,
        who TEXT NOT NULL, action TEXT NOT NULL, note TEXT NOT NULL, body BLOB NOT NULL
    );
    CREATE INDEX changes_by_alarm ON changes (alarm);
    CREATE TABLE maintenance (
        id INTEGER PRIMARY KEY AUTOINCREMENT, structure TEXT NOT NULL, since_ns INTEGER NOT NULL,
        until_ns INTEGER NOT NULL, who TEXT NOT NULL, note TEXT NOT NULL, ended_by TEXT
    );
    -- What each address was last told of each live alarm.
    CREATE TABLE notified (
        target TEXT, alarm TEXT, at_ns INTEGER NOT NULL, calls INTEGER NOT NULL, cleared INTEGER NOT NULL,
        PRIMARY KEY (target, alarm)
    );
    -- The registry of models. A structure's last choice names its active version.
    CREATE TABLE baselines (
        id INTEGER PRIMARY KEY AUTOINCREMENT, structure TEXT NOT NULL, from_ns INTEGER NOT NULL,
        damaged_until_ns INTEGER
    );
    CREATE TABLE versions (
        structure TEXT, number INTEGER, model TEXT NOT NULL, body BLOB NOT NULL, PRIMARY KEY (structure, number)
    );
    CREATE TABLE choices (
        id INTEGER PRIMARY KEY AUTOINCREMENT, structure TEXT NOT NULL, at_ns INTEGER NOT NULL, who TEXT NOT NULL,
        action TEXT NOT NULL, version INTEGER, pinned INTEGER NOT NULL, note TEXT NOT NULL
    );
    CREATE INDEX choices_by_structure ON choices (structure);
    CREATE TABLE runs (
        id INTEGER PRIMARY KEY AUTOINCREMENT, structure TEXT NOT NULL, at_ns INTEGER NOT NULL, who TEXT NOT NULL,
        reason TEXT NOT NULL, until_ns INTEGER, findings INTEGER NOT NULL, under_way INTEGER NOT NULL,
        failed INTEGER NOT NULL, outcome TEXT NOT NULL
    );
    CREATE INDEX runs_by_structure ON runs (structure);
    CREATE TABLE users (name TEXT PRIMARY KEY COLLATE NOCASE, role TEXT NOT NULL, hash TEXT NOT NULL);
    -- A session is a token that expires.
    CREATE TABLE tokens (digest BLOB PRIMARY KEY, user TEXT NOT NULL COLLATE NOCASE, expires_ns INTEGER);
    CREATE TABLE monitors (structure TEXT PRIMARY KEY, body BLOB NOT NULL);
    CREATE TABLE cursors (name TEXT PRIMARY KEY, id INTEGER NOT NULL)
"""

_VERSION_2 = """
    ALTER TABLE surveys RENAME TO intervals;
    ALTER TABLE intervals RENAME COLUMN aside TO late;
    ALTER TABLE trend RENAME COLUMN survey TO interval;
    ALTER TABLE results RENAME COLUMN aside TO late;
    ALTER TABLE jolts RENAME TO shocks;
    ALTER TABLE shocks RENAME COLUMN over_usual TO over_traffic;
    ALTER TABLE shocks ADD COLUMN clipped INTEGER NOT NULL DEFAULT 0;
    ALTER TABLE litter RENAME TO orphans;
    ALTER TABLE early_reports RENAME TO reorder_buffer;
    ALTER TABLE reorder_buffer RENAME COLUMN stream TO outbox;
    ALTER TABLE streams RENAME TO outboxes;
    ALTER TABLE outboxes RENAME COLUMN stream TO outbox;
    UPDATE cursors SET name = 'influxdb intervals' WHERE name = 'influxdb surveys';
    -- What each indicator made of each interval. Rows are only ever added, and a monitor's evidence is rebuilt from
    -- those with a `number`, which is its count of intervals. The three tables of numbers are MessagePack.
    CREATE TABLE indications (
        interval INTEGER NOT NULL, indicator TEXT NOT NULL,
        structure TEXT NOT NULL, late INTEGER NOT NULL, number INTEGER, end_ns INTEGER NOT NULL,
        evidence REAL, deck_c REAL, uncertainty_k REAL NOT NULL, frozen INTEGER NOT NULL,
        observed BLOB NOT NULL, by_series BLOB NOT NULL, details BLOB NOT NULL,
        PRIMARY KEY (interval, indicator)
    );
    CREATE INDEX indications_by_number ON indications (structure, number) WHERE number IS NOT NULL;

    -- The inventory. `settings` is JSON, and `seed` is what the config last said. A row that nobody has added or
    -- configured is not `listed`. Only a duty-cycled node has its arrival and its pause stored.
    CREATE TABLE structures (
        id TEXT PRIMARY KEY, stage TEXT NOT NULL, listed INTEGER NOT NULL, settings BLOB NOT NULL, seed BLOB,
        unsure_since_ns INTEGER
    );
    CREATE TABLE nodes (
        structure TEXT, id TEXT, stage TEXT NOT NULL, listed INTEGER NOT NULL, name TEXT NOT NULL DEFAULT '',
        arrived_ns INTEGER, pause_s REAL NOT NULL DEFAULT 0, PRIMARY KEY (structure, id)
    );
    -- Who changed the inventory, the users and the recipients. The last two have an empty `structure`.
    CREATE TABLE audit (
        id INTEGER PRIMARY KEY AUTOINCREMENT, at_ns INTEGER NOT NULL, who TEXT NOT NULL, structure TEXT NOT NULL,
        what TEXT NOT NULL
    );
    -- It has a row once a user has been removed, so that removing the last does not open the console.
    CREATE TABLE had_users (at_ns INTEGER NOT NULL);
    CREATE TABLE recipients (id INTEGER PRIMARY KEY AUTOINCREMENT, body BLOB NOT NULL);
    CREATE TABLE remarks (
        id INTEGER PRIMARY KEY AUTOINCREMENT, structure TEXT NOT NULL, since_ns INTEGER NOT NULL,
        until_ns INTEGER NOT NULL, at_ns INTEGER NOT NULL, who TEXT NOT NULL, name TEXT NOT NULL, text TEXT NOT NULL
    );
    -- Each series' extent over a whole day, as MessagePack. It holds while the day still has so many intervals.
    CREATE TABLE day_figures (
        structure TEXT, start_ns INTEGER, intervals INTEGER NOT NULL, body BLOB NOT NULL,
        PRIMARY KEY (structure, start_ns)
    );

    -- Raw data that stops within one of these periods was never meant to go on.
    CREATE TABLE unsent (structure TEXT NOT NULL, start_ns INTEGER NOT NULL, end_ns INTEGER NOT NULL);
    CREATE INDEX unsent_by_time ON unsent (structure, end_ns);

    ALTER TABLE unreadable ADD COLUMN at_ns INTEGER NOT NULL DEFAULT 0;
    ALTER TABLE unreadable ADD COLUMN why TEXT NOT NULL DEFAULT '';
    CREATE TABLE damaged_files (path TEXT PRIMARY KEY, why TEXT NOT NULL, at_ns INTEGER NOT NULL);

    -- The files to which old results have moved. An interval that stays as a summary has an empty body.
    CREATE TABLE day_files (
        path TEXT PRIMARY KEY, structure TEXT NOT NULL, start_ns INTEGER NOT NULL, end_ns INTEGER NOT NULL,
        written_ns INTEGER NOT NULL, unfed INTEGER NOT NULL
    );
    CREATE INDEX day_files_by_time ON day_files (structure, end_ns);
    CREATE INDEX unfed_day_files ON day_files (path) WHERE unfed;
    CREATE INDEX whole_intervals ON intervals (structure, end_ns) WHERE length(body) > 0
"""


def require_database(folder: Path) -> None:
    if not (folder / NAME).exists():
        raise InputError(f"{folder} holds no database. Give the --config of the cloud, on the cloud's machine.")


def connect(folder: Path) -> sqlite3.Connection:
    """Open the folder's database, creating or upgrading it if need be. A connection serves one thread at a time."""
    if not (folder / NAME).exists():
        folder.mkdir(parents=True, exist_ok=True)
        (folder / NAME).touch(0o600)  # It holds the hashes of passwords.
    connection = open_database(folder / NAME, _migrations(folder), partial(_without_a_cloud, folder))
    connection.row_factory = sqlite3.Row
    return connection


def _migrations(folder: Path) -> list[Migration]:
    """The steps to each version, in order. `folder` holds the models that the database names."""

    def to_version_2(connection: sqlite3.Connection) -> None:
        run_script(connection, _VERSION_2)
        version_1.upgrade_rows(connection, folder)

    return [_VERSION_1, to_version_2]


@contextmanager
def _without_a_cloud(folder: Path) -> Iterator[None]:
    """An earlier Spanward that still runs must not have its tables changed under it."""
    with ExitStack() as stack:
        try:
            stack.enter_context(locked(folder))
        except InputError:
            raise InputError(
                f"{folder / NAME} is of an earlier Spanward, and another process is using it. "
                "Stop that cloud, or let its upgrade finish, and try again."
            ) from None
        yield
