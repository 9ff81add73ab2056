"""Bringing a copy of the database up to date, by writing only the rows that differ."""

import sqlite3
from collections.abc import Collection

from spanward.salvage import key_of

_SCHEMA = "SELECT sql FROM {}.sqlite_schema WHERE sql NOT NULL ORDER BY 1"


def has_same_tables(copy: sqlite3.Connection) -> bool:
    """Whether the copy has the tables of the database that is attached to it as `live`."""
    return copy.execute(_SCHEMA.format("main")).fetchall() == copy.execute(_SCHEMA.format("live")).fetchall()


def bring_up_to_date(copy: sqlite3.Connection, left_out: Collection[str]) -> None:
    """Make the copy's rows those of `live`, within the caller's transaction."""
    query = "SELECT name FROM main.sqlite_schema WHERE type = 'table' ORDER BY name = 'sqlite_sequence'"
    for table in [name for (name,) in copy.execute(query) if name not in left_out]:
        key = key_of(copy, table)
        columns = [name for (name,) in copy.execute("SELECT name FROM pragma_table_info(?, 'main')", (table,))]
        columns = [*dict.fromkeys([*key, *columns])]
        same_key, same_row = (
            " AND ".join(f'new."{name}" IS old."{name}"' for name in names) for names in (key, columns)
        )
        names = ", ".join(f'"{name}"' for name in columns)
        copy.execute(
            f"DELETE FROM main.{table} AS old WHERE NOT EXISTS (SELECT 1 FROM live.{table} AS new WHERE {same_row})"
        )
        copy.execute(
            f"INSERT INTO main.{table} ({names}) SELECT {names} FROM live.{table} AS new "
            f"WHERE NOT EXISTS (SELECT 1 FROM main.{table} AS old WHERE {same_key})"
        )
