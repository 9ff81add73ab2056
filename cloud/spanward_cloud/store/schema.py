"""The record's tables. Change them only by adding a migration."""

import sqlite3
from pathlib import Path

from spanward.database import open_database

MIGRATIONS = [
    """
    -- Frames as they came, until they move to the archive.
    CREATE TABLE frames (id INTEGER PRIMARY KEY AUTOINCREMENT, structure TEXT NOT NULL, payload BLOB NOT NULL);
    -- The unbroken stretches of sequence numbers that the record holds. What lies between is missing.
    CREATE TABLE coverage (
        structure TEXT, node TEXT, boot INTEGER, first INTEGER, last INTEGER NOT NULL,
        PRIMARY KEY (structure, node, boot, first)
    ) WITHOUT ROWID;
    -- Files written together share `last_id`, the highest frame id in any of them.
    CREATE TABLE archive (path TEXT PRIMARY KEY, structure TEXT NOT NULL, last_id INTEGER NOT NULL);
    CREATE INDEX archive_by_id ON archive (last_id);
    -- Batches whose events have been weighed.
    CREATE TABLE batches (gateway TEXT, id INTEGER, PRIMARY KEY (gateway, id)) WITHOUT ROWID;
    CREATE TABLE results (
        id INTEGER PRIMARY KEY AUTOINCREMENT,
        structure TEXT NOT NULL, node TEXT NOT NULL, start_ns INTEGER NOT NULL, end_ns INTEGER NOT NULL,
        rms_g REAL NOT NULL, threshold_g REAL NOT NULL, temperature_c REAL,
        model TEXT, score REAL, doubt TEXT
    );
    CREATE INDEX results_by_time ON results (structure, end_ns);
    CREATE TABLE jolts (
        id INTEGER PRIMARY KEY AUTOINCREMENT,
        structure TEXT NOT NULL, node TEXT NOT NULL, axis TEXT NOT NULL, end_ns INTEGER NOT NULL,
        peak_g REAL NOT NULL, over_usual REAL NOT NULL
    );
    -- Each survey as JSON, with what the monitor made of it if there was a model.
    CREATE TABLE surveys (
        id INTEGER PRIMARY KEY AUTOINCREMENT,
        structure TEXT NOT NULL, end_ns INTEGER NOT NULL, assessment BLOB, body BLOB NOT NULL
    );
    CREATE INDEX surveys_by_time ON surveys (structure, end_ns);
    -- Every state that an alarm has been in, as JSON. Its last row is its present.
    CREATE TABLE alarm_changes (
        id INTEGER PRIMARY KEY AUTOINCREMENT, alarm TEXT NOT NULL, structure TEXT NOT NULL, body BLOB NOT NULL
    );
    CREATE INDEX alarm_changes_by_structure ON alarm_changes (structure, alarm);
    CREATE TABLE monitors (structure TEXT PRIMARY KEY, body BLOB NOT NULL);
    CREATE TABLE cursors (name TEXT PRIMARY KEY, id INTEGER NOT NULL)
    """
]


def connect(folder: Path) -> sqlite3.Connection:
    """A connection belongs to the thread that opened it."""
    database = open_database(folder / "record.sqlite", MIGRATIONS)
    database.row_factory = sqlite3.Row
    return database
