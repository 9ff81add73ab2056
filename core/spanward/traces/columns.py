"""What a table's column names mean."""

import re
import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

from spanward.errors import InputError

STANDARD_GRAVITY = 9.80665
_METRIC = {"m/s2": 1.0, "m/s/s": 1.0, "ms-2": 1.0, "cm/s2": 1e-2, "gal": 1e-2, "mm/s2": 1e-3, "um/s2": 1e-6}
_UNITS_G = {"g": 1.0, "mg": 1e-3, "ug": 1e-6} | {unit: m / STANDARD_GRAVITY for unit, m in _METRIC.items()}
# Celsius is gain × value + offset.
_TO_CELSIUS = {"c": (1.0, 0.0), "celsius": (1.0, 0.0), "": (1.0, 0.0), "f": (5 / 9, -160 / 9), "k": (1, -273.15)}

_NAME_AND_UNIT = re.compile(r"(.*?)\s*[\[(]([^\[\]()]*)[\])]")
_TIME = re.compile(r"(?i)(?:\w+[ _])?(?:(?:date[ _/]?)?time(?:[ _]?stamp)?|date|seconds)(?:[ _](\w+))?|t|utc")
_TEMPERATURE = re.compile(r"(?i)(?:(.*?)[ _.-]+)?temp(?:erature)?")
_AXIS = re.compile(r"(?i)(?:(.*?)[ _.-]+|(a|acc|accel))?([xyz])")
_DERIVED = re.compile(r"(?i)absolute|magnitude|resultant")


class NotARecording(InputError):
    """The file holds no acceleration, as against acceleration that cannot be read."""


@dataclass(frozen=True)
class Column:
    index: int
    title: str
    role: Literal["time", "acceleration", "temperature", "other"]
    unit: str = ""
    node: str = ""
    axis: str = ""  # empty where the name gives none


@dataclass(frozen=True)
class NodeColumns:
    node: str
    axes: dict[str, Column]
    temperature: Column | None


@dataclass(frozen=True)
class Layout:
    time: list[Column]  # none, one, or a date and a time of day
    nodes: list[NodeColumns]
    used: list[Column]
    left_out: list[Column]


def acceleration_unit_g(unit: str) -> float | None:
    return _UNITS_G.get(_plain(unit))


def celsius_from(unit: str) -> tuple[float, float]:
    return _TO_CELSIUS[re.sub("deg|°", "", unit)]


def _plain(unit: str) -> str:
    return re.sub(r"[\s^*]", "", unicodedata.normalize("NFKC", unit).lower()).replace("\u03bc", "u")


def understand(index: int, title: str) -> Column:
    title = title.strip().lstrip("#").strip()
    match = _NAME_AND_UNIT.fullmatch(title)
    name, unit = (match[1], _plain(match[2])) if match else (title, "")
    if unit not in _UNITS_G and (time := _TIME.fullmatch(name)):
        return Column(index, title, "time", unit or (time[1] or "").lower())
    temperature = _TEMPERATURE.fullmatch(name)
    if re.fullmatch("(deg|°)[cf]", unit) or (temperature and re.fullmatch("c|celsius|f|k|", unit)):
        return Column(index, title, "temperature", unit, _as_id((temperature[1] or "") if temperature else name))
    axis = _AXIS.fullmatch(name)
    node = _as_id((axis[1] or axis[2] or "") if axis else name) or "node"
    measured = unit in _UNITS_G or (not unit and (axis or "acc" in name.lower()))
    role: Literal["acceleration", "other"] = "acceleration" if measured and not _DERIVED.search(name) else "other"
    return Column(index, title, role, unit, node, axis[3].lower() if axis else "")


def _as_id(name: str) -> str:
    ascii_name = unicodedata.normalize("NFKD", name).encode("ascii", "ignore").decode()
    return re.sub(r"[^\w.-]+", "_", ascii_name).strip("_.-")[:64]


def lay_out(titles: Sequence[str], unit: str | None) -> Layout:
    """Group the columns by node. `unit` is that of acceleration columns that name none."""
    columns = [understand(index, title) for index, title in enumerate(titles) if title.strip()]
    accelerations = _accelerations(columns, unit)
    axes: dict[str, dict[str, Column]] = {}
    spelled: dict[str, str] = {}
    for column in accelerations:
        node = spelled.setdefault(column.node.lower(), column.node)
        other = axes.setdefault(node, {}).setdefault(column.axis or "z", column)
        if other is not column:
            raise InputError(f"columns '{other.title}' and '{column.title}' name the same channel. Rename one.")
    thermometers = {column.node.lower(): column for column in columns if column.role == "temperature"}
    shared = next((column for name, column in thermometers.items() if name not in spelled), None)
    nodes = [
        NodeColumns(node, dict(sorted(own.items())), thermometers.get(node.lower(), shared))
        for node, own in axes.items()
    ]
    time = [column for column in columns if column.role == "time"]
    titles_of_time = [column.title.lower().split()[0] for column in time[:2]]
    if sorted(titles_of_time) == ["date", "time"]:
        time = sorted(time[:2], key=lambda column: column.title.lower())
    else:
        time = time[:1]
    used = list(dict.fromkeys([*time, *accelerations, *(n.temperature for n in nodes if n.temperature)]))
    return Layout(time, nodes, used, [column for column in columns if column not in used])


def _accelerations(columns: list[Column], unit: str | None) -> list[Column]:
    named = [column for column in columns if column.role == "acceleration"]
    if unit:
        named = named or [column for column in columns if column.role == "other" and not column.unit]
    elif named and not any(column.unit for column in named):
        title = named[0].title
        raise InputError(f"column '{title}' names no unit. Pass --unit, or rename it to '{title} [g]'.")
    else:
        named = [column for column in named if column.unit]
    if not named:
        listed = ", ".join(f"'{column.title[:40]}'" for column in columns[:8])
        raise NotARecording(f"no acceleration among the columns {listed}. Name them like 'n1_z [g]', or pass --unit.")
    return named
