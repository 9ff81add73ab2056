"""Upgrading an outbox of version 1, whose checkpoints were the live objects, to version 2."""

import sqlite3
from contextlib import suppress
from typing import Any

import msgspec
import numpy as np

from spanward.arrays import Array
from spanward.wire.compression import compress, decompress
from spanward_gateway.checkpoint import LARGEST_BYTES

Fields = dict[str, Any]


def upgrade(connection: sqlite3.Connection) -> None:
    connection.execute("ALTER TABLE outbox RENAME COLUMN stream TO id")
    connection.execute("ALTER TABLE parcels RENAME COLUMN lane TO priority")
    connection.execute("ALTER TABLE journal ADD COLUMN checksum INTEGER")
    connection.execute(
        "CREATE TABLE damage (id INTEGER PRIMARY KEY, at_ns INTEGER NOT NULL, what TEXT NOT NULL, body BLOB NOT NULL)"
    )
    for structure, body in connection.execute("SELECT structure, body FROM checkpoints").fetchall():
        # A damaged checkpoint is left as it is. The gateway then says so, and starts that analysis afresh.
        with suppress(ValueError, LookupError, TypeError):
            old = msgspec.msgpack.decode(decompress(body, LARGEST_BYTES))
            new = {"version": 2, "pipeline": _pipeline(old["pipeline"]), "intervals": old["surveys"]}
            row = compress(msgspec.msgpack.encode(new)), structure
            connection.execute("UPDATE checkpoints SET body = ? WHERE structure = ?", row)


def _pipeline(old: Fields) -> Fields:
    collector, heartbeats = old["collector"], old["roll_call"]
    buffers = {
        node: {
            "compressed": [
                (_trace(piece["first"]), piece["samples"], piece["body"])
                for piece in collector["_shelved"].get(node, ())
            ],
            "recent": [*map(_trace, traces)],
            "seconds": collector["_held_s"][node],
            "first_arrival": 0,
            "last_arrival": 1,
            "turn_until_ns": 0,
        }
        for node, traces in collector["_held"].items()
    }
    return {
        "nodes": {name: _node(node) for name, node in old["nodes"].items()},
        "collector": {"start_ns": collector["_start_ns"], "nodes": buffers}
        | {"collected_ns": {}, "arrivals": 1, "turn": ("", 0, 0)},
        "heartbeats": {
            "beside_samples": heartbeats["led"],
            "heard": heartbeats["_heard"],
            "expected_nodes": heartbeats["_expected"],
            "messages": heartbeats["_messages"],
            "start_ns": heartbeats["_start_ns"],
        },
        "witnesses": {"shocks_ns": {}, "held": {}},
        "wild": {},
    }


def _node(old: Fields) -> Fields:
    return {
        "windows": _windower(old["windower"]),
        "shocks": _shocks(old["jolts"]),
        "late_shocks": None,
        "undecimated": None,
        "sequences": {
            "end_ns": old["sequences"]["end_ns"],
            "boots": [
                (boot, {"first": -1, "first_ns": 0, "last": last, "latest_ns": latest_ns, "holes": []})
                for boot, (last, latest_ns) in old["sequences"]["_boots"].items()
            ],
        },
        "thermal": old["deck"]
        and [old["deck"][name] for name in ("time_ns", "air_c", "lagged_c", "deck_c", "doubt_k")],
    }


def _windower(old: Fields) -> Fields:
    ring, seen = _array(old["_floor"]["_recent"]), old["_floor"]["_seen"]
    run = old["_previous"] and {
        "axis": old["_axis"],
        "rate_hz": old["_rate_hz"],
        "latest": _trace(old["_previous"]),
        "held": b"".join(map(_counts, old["_pieces"])),
        "held_from": old["_held_from"],
        "measured_until": old["_measured"],
        "next_window": old["_next"],
        "loud_blocks": old["_loud"],
        "times_ns": old["_times"],
        "temperatures_c": old["_temperatures"],
    }
    return {"trigger": old["trigger"], "noise_powers": np.roll(ring[:seen], -seen).tolist(), "run": run}


def _shocks(old: Fields) -> Fields:
    """The release did not follow a shock's peak. One that still rings is found again, and joins the same alarm."""
    return {
        "levels_g": [*_array(old["_state"]).tolist(), [0.0] * 3, [0.0] * 3],
        "blocks_seen": int(_array(old["_counters"])[0]),
        "shaking": None,
        "block_samples": old["_block"],
        "latest": old["_previous"] and _trace(old["_previous"]),
        "recent": _counts(old["_rest"]) if old["_rest"] else b"",
        "first_ns": old["_first_ns"],
        "has_baseline": old["_taught"],
    }


def _trace(old: Fields) -> Fields:
    unchanged = {name: old[name] for name in ("node", "start_ns", "rate_hz", "axes", "scale_g", "range_g", "after_gap")}
    slow = {} if old["temperature_c"] is None else {"temperature": old["temperature_c"]}
    return unchanged | {"counts": _counts(old["counts"]), "slow": slow}


def _counts(old: list[Any]) -> bytes:
    return _array(old).astype("<i4").tobytes()


def _array(old: list[Any]) -> Array:
    dtype, shape, content = old
    return np.frombuffer(content, dtype).reshape(shape)
