"""Upgrading the rows of a version 1 database, which kept each monitor as one dump of the live object.

Its evidence becomes rows of `indications`, and the rest a `MonitorState`. What the indicators had said of earlier
intervals is taken from their summaries. It writes plain SQL and JSON, so that it stays true as the code changes.
"""

import logging
import sqlite3
from collections import defaultdict
from collections.abc import Iterator
from itertools import pairwise
from pathlib import Path
from typing import Any

import msgspec

from spanward.errors import InputError
from spanward.indicators import MODES
from spanward.model import load_model

log = logging.getLogger(__name__)

Fields = dict[str, Any]

_LEAST_DROP = 0.015  # A structural alarm's size was its drop. It is now in multiples of this.
_INTERVAL_NS = 600 * 10**9
_INSERT = "REPLACE INTO indications VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)"
_NO_WEATHER = None, 0.0, False
_pack = msgspec.msgpack.encode


def upgrade_rows(connection: sqlite3.Connection, folder: Path) -> None:
    """Convert the rows, once the tables have their new names. The monitors' models are read from `folder`."""
    summaries = connection.execute("SELECT id, structure, late, end_ns, summary FROM intervals")
    connection.executemany(_INSERT, (row for summary in summaries for row in _from_summary(*summary)))
    for structure, body in connection.execute("SELECT structure, body FROM monitors").fetchall():
        state = _monitor(connection, folder, msgspec.json.decode(body))
        connection.execute("UPDATE monitors SET body = ? WHERE structure = ?", (msgspec.json.encode(state), structure))
    for case_id, body in connection.execute("SELECT id, body FROM cases").fetchall():
        case = msgspec.json.decode(body)
        if case["alarm"]["finding"]["kind"] == "structural":
            case["called_size"] /= _LEAST_DROP
        case["alarm"] = _alarm(case["alarm"])
        connection.execute("UPDATE cases SET body = ? WHERE id = ?", (msgspec.json.encode(case), case_id))


def _from_summary(interval: int, structure: str, late: int, end_ns: int, body: bytes) -> Iterator[tuple[object, ...]]:
    summary = msgspec.json.decode(body)
    if assessment := summary["assessment"]:
        for name, evidence, values in (
            ("modes", assessment["modes"], assessment["changes"]),
            ("lsnn", assessment["lsnn"], {} if assessment["doubt"] else summary["scores"]),
            ("tilt", None, summary["tilts_deg"]),
        ):
            if values or evidence is not None:
                tables = _pack(values), _pack({}), _pack({})
                yield interval, name, structure, late, None, end_ns, evidence, *_NO_WEATHER, *tables


def _monitor(connection: sqlite3.Connection, folder: Path, old: Fields) -> Fields:
    """A dumped monitor's state. The intervals' ids serve as their numbers, so the count goes on from the highest."""
    (intervals,) = connection.execute("SELECT coalesce(max(id), 0) FROM intervals").fetchone()
    return {
        "version": 2,
        "structure": old["structure"],
        "gateway": old["gateway"],
        "intervals": intervals,
        "present": _Timeline(connection, folder, old, late=False).state(),
        "late": old["aside"] and _Timeline(connection, folder, old["aside"], late=True).state(),
        "late_used_ns": old["aside_ns"],
        "early": old["early"],
        "early_impact": None,
    }


def _alarm(old: Fields) -> Fields:
    finding = old["finding"]
    if finding["kind"] == "structural":
        finding = finding | {"size": finding["size"] / _LEAST_DROP}
    elif finding["kind"] == "tilt":
        finding = finding | {"gist": f"{finding['gist']} [True]"}
    return old | {"finding": finding}


class _Timeline:
    def __init__(self, connection: sqlite3.Connection, folder: Path, old: Fields, late: bool) -> None:
        self._execute, self._old, self._late = connection.execute, old, late
        self._structural, self._modal = old["structural"], old["structural"]["modal"]
        self._watched: dict[str, bool] = {}  # By the name of each known mode, in the model's order.
        self._readings = {reading["time_ns"]: reading for reading in self._modal["readings"]}
        if self._readings:
            try:
                known = MODES.learned(load_model(folder / "models" / f"{old['model']}.safetensors").baseline)
                self._watched = {name: mode.watched for name, mode in known.named.items()}
            except InputError as error:  # Nothing can be judged without it, in either version.
                log.error("%s: %s. The evidence of its modes starts afresh", old["structure"], error)

    def state(self) -> Fields:
        old, impact = self._old, self._old["impact"]
        return {
            "model": old["model"],
            "lineage": old["lineage"],
            "analysed_ns": old["surveyed_ns"],
            "heard_ns": old["heard_ns"],
            "foreign_models": old["strays"],
            "sensors": {node: self._sensor(sensor) for node, sensor in old["sensors"].items()},
            "impact": {
                "before_ns": self._ends_ns(impact["before"]),
                "after_ns": self._ends_ns(impact["after"]),
                "first_ns": impact["first_ns"],
                "times_ns": [impact["last_ns"]] if impact["first_ns"] else [],
                "suspects": {},
                "impacts": impact["blows"],
                "hardest": [*impact["hardest"].values()],
                "calls": impact["blows"],
                "called_ns": impact["last_ns"],
                "called_g": max((shock["peak_g"] for shock in impact["hardest"].values()), default=0.0),
            },
            "assessor": self._assessor(),
            "alarms": [*map(_alarm, old["alarms"].values())],
        }

    def _sensor(self, old: Fields) -> Fields:
        spacings_ns = [later[0] - earlier[0] for earlier, later in pairwise(old["recent"][-3:])]
        was_judged = old["recent"] and not (old["recent"][-1][1] or self._structural["assessment"]["doubt"])
        return {name: old[name] for name in ("spacing_ns", "recent", "finding")} | {
            "seen_ns": old["surveyed_ns"],
            "judged_ns": min(old["surveyed_ns"] + _INTERVAL_NS, self._old["surveyed_ns"]) if was_judged else 0,
            "pauses_ns": [spacing_ns for spacing_ns in spacings_ns if spacing_ns > 1.1 * _INTERVAL_NS],
            "resumed_ns": old["surveyed_ns"],
        }

    def _assessor(self) -> Fields:
        structural, deck, assessment = self._structural, self._modal["deck"], self._structural["assessment"]
        history_from = {}
        for name, observations in (("modes", self._modes()), ("lsnn", self._lsnn()), ("tilt", self._tilt())):
            stored = [self._store(name, time_ns, *observations[time_ns]) for time_ns in sorted(observations)]
            if numbers := [number for number in stored if number]:
                history_from[name] = min(numbers)
        number = self._interval_at(assessment["time_ns"])
        by_node = {node: n["evidence"] for node, n in structural["networks"].items() if n["evidence"] is not None}
        self._execute("UPDATE indications SET number = interval WHERE interval = ? AND indicator != 'tilt'", (number,))
        self._execute(
            "UPDATE indications SET by_series = ? WHERE interval = ? AND indicator = 'lsnn'", (_pack(by_node), number)
        )
        return {
            "thermal": deck and [deck[name] for name in ("time_ns", "air_c", "lagged_c", "deck_c", "doubt_k")],
            "thermometers": {},
            "scores": {node: self._scores(network) for node, network in structural["networks"].items()},
            "blames": self._blames(),
            "history_from": history_from,
            "number": number,
            "time_ns": assessment["time_ns"],
            "doubt": assessment["doubt"],
            "warning": self._modal["oddity"],
        }

    def _scores(self, network: Fields) -> Fields:
        """One node's scores. The dump held only those that still counted, so all of them are of this model."""
        return {
            "from_number": 0,
            "model": network["model"],
            "waiting": [[*each, False, 0.0] for each in network["waiting"]],
        }

    def _blames(self) -> Fields:
        blames, blamed = {}, self._structural["blamed"]
        for kind in ("structural", "tilt"):
            if finding := self._old[kind]["finding"]:
                blames[kind] = {"since_ns": finding["since_ns"], "indicator": None, "series": None}
        if "structural" in blames and blamed is not None and self._watched:
            blames["structural"] |= {"indicator": "modes", "series": [*self._watched][blamed]}
        return blames

    def _modes(self) -> dict[int, tuple[Fields, Fields]]:
        """The values and the details of each observation, by its time. `_lsnn` and `_tilt` return the same form."""
        observations = {}
        for reading, growth in (
            zip(self._modal["readings"], self._modal["growths"], strict=True) if self._watched else ()
        ):
            changes = {
                n: change for n, change in zip(self._watched, reading["changes"], strict=True) if change is not None
            }
            watched = {name: change for name, change in changes.items() if self._watched[name]}
            flags = {"partial": 1} if reading["partial"] else {}
            observations[reading["time_ns"]] = watched, {"growth": growth, "flags": flags}
        return observations

    def _lsnn(self) -> dict[int, tuple[Fields, Fields]]:
        observations: dict[int, tuple[Fields, Fields]] = defaultdict(lambda: ({}, {"windows": {}, "damaged": {}}))
        for node, network in self._structural["networks"].items():
            for time_ns, windows, total, damaged in network["history"]:
                values, details = observations[time_ns]
                values[node], details["windows"][node], details["damaged"][node] = total / windows, windows, damaged
        return observations

    def _tilt(self) -> dict[int, tuple[Fields, Fields]]:
        observations: dict[int, tuple[Fields, Fields]] = defaultdict(lambda: ({}, {"over_limit": {}}))
        for node, axes in self._old["tilt"]["leans"].items():
            for axis, leans in axes.items():
                for time_ns, degrees, over_limit in leans:
                    values, details = observations[time_ns]
                    values[f"{node}_{axis}"], details["over_limit"][f"{node}_{axis}"] = degrees, over_limit
        return observations

    def _store(self, name: str, time_ns: int, values: Fields, details: Fields) -> int | None:
        """Put the exact observation in the place of the summary's. Returns the number of its interval."""
        if (interval := self._interval_at(time_ns)) is None:
            return None
        query = "SELECT evidence, observed FROM indications WHERE interval = ? AND indicator = ?"
        evidence, summarised = self._execute(query, (interval, name)).fetchone() or (None, _pack({}))
        if name == "tilt":  # The dump kept each channel's own last hours, so it may lack some that the summary has.
            values = msgspec.msgpack.decode(summarised) | values
        row = interval, name, self._old["structure"], self._late, interval, time_ns, evidence, *self._weather(time_ns)
        self._execute(_INSERT, (*row, _pack(values), _pack({}), _pack(details)))
        return interval

    def _weather(self, time_ns: int) -> tuple[float | None, float, bool]:
        """The weather of the modes' reading nearest in time. Without readings, it is the deck's present state."""
        if readings := self._readings:
            nearest = readings.get(time_ns) or readings[min(readings, key=lambda at_ns: abs(at_ns - time_ns))]
            return nearest["deck_c"], nearest["doubt_k"], nearest["frozen"]
        deck = self._modal["deck"]
        return (deck["deck_c"], deck["doubt_k"], False) if deck else _NO_WEATHER

    def _interval_at(self, end_ns: int) -> int | None:
        query = "SELECT max(interval) FROM trend WHERE structure = ? AND end_ns = ? AND (calm IS NULL) = ?"
        return self._execute(query, (self._old["structure"], end_ns, self._late)).fetchone()[0]

    def _ends_ns(self, sets_of_modes: list[list[Fields]]) -> list[int]:
        """The end of the latest interval that had each set of modes. The dump held the modes themselves."""
        ends_ns: dict[int, int] = {}
        rows = self._execute(
            "SELECT trend.end_ns, body FROM trend JOIN intervals ON id = interval "
            "WHERE trend.structure = ? AND late = ? ORDER BY trend.end_ns DESC",
            (self._old["structure"], self._late),
        )
        while len(ends_ns) < len(sets_of_modes) and (row := rows.fetchone()):
            modes = msgspec.json.decode(row[1])["modes"]
            ends_ns = {index: row[0] for index, wanted in enumerate(sets_of_modes) if wanted == modes} | ends_ns
        rows.close()
        return [ends_ns[index] for index in sorted(ends_ns)]
