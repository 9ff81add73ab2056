"""Arguments and options that several commands share."""

import inspect
import time
from collections.abc import Callable
from enum import StrEnum
from pathlib import Path
from typing import Annotated, Any

import typer
from msgspec.structs import asdict

from spanward.errors import InputError
from spanward.recordings.options import ReadOptions
from spanward.times import DAY_NS, from_iso


class DateOrder(StrEnum):
    DMY = "dmy"
    MDY = "mdy"


Paths = Annotated[list[Path], typer.Argument(metavar="path", help="Recordings, or folders of them.")]
Structure = Annotated[str, typer.Argument(help="The structure's id.")]
Structures = Annotated[list[str] | None, typer.Argument(help="The structures' ids; by default, all.")]
Healthy = Annotated[
    list[Path] | None,
    typer.Option(metavar="<path>", help="A file or folder from the healthy structure. May be repeated."),
]
Damaged = Annotated[
    list[Path] | None,
    typer.Option(metavar="<path>", help="A file or folder from the damaged structure. May be repeated."),
]
Manifest = Annotated[
    Path | None, typer.Option(help="Instead of those two: a table of file, state, time and temperature.")
]
HealthyStates = Annotated[
    list[str] | None,
    typer.Option(
        "--healthy-state", metavar="<state>", help="A state of the manifest that is healthy. May be repeated."
    ),
]
ModelOut = Annotated[Path, typer.Option("--out", help="The model file to write.", dir_okay=False)]
ConfigFile = Annotated[Path | None, typer.Option("--config", help="The site's TOML file.")]
ReportFile = Annotated[Path | None, typer.Option("--report", help="Write a self-contained HTML page.", dir_okay=False)]
Why = Annotated[str, typer.Option(help="Why, for the audit trail.")]
Json = Annotated[bool, typer.Option("--json", help="Print one JSON object and nothing else.")]
Since = Annotated[
    str | None,
    typer.Option("--from", metavar="<time>", help="Such as 2025-06-01 or 2025-06-01T14:00+02:00; UTC unless it says."),
]
Until = Annotated[str | None, typer.Option("--until", metavar="<time>", help="The period ends just before this.")]
Settings = Annotated[
    list[str] | None,
    typer.Option("--set", metavar="<key=value>", help="Such as bits=8 or rule=eprop-random. May be repeated."),
]
Cluster = Annotated[
    str | None, typer.Option(metavar="<address>", help="A Dask scheduler to work on, instead of this machine's cores.")
]
Seed = Annotated[int, typer.Option(help="The same seed and data give the same model.", min=0, max=2**32)]


def pairs_of(given: list[str] | None, option: str = "--set") -> dict[str, Any]:
    if not all("=" in pair for pair in given or ()):
        raise InputError(f"{option} takes two things joined by =")
    return {key.strip(): value.strip() for key, _, value in (pair.rpartition("=") for pair in given or ())}


def period_ns(since: str | None, until: str | None) -> tuple[int, int]:
    """The period from --from to --until. By default it ends now, and lasts 30 days."""
    until_ns = from_iso(until) if until else time.time_ns()
    since_ns = from_iso(since) if since else max(until_ns - 30 * DAY_NS, 0)
    if until_ns <= since_ns:
        raise InputError("--until must be later than --from")
    return since_ns, until_ns


def _read_options(
    rate: Annotated[float | None, typer.Option(help="In Hz, for files with no time column.")] = None,
    unit: Annotated[str | None, typer.Option(help="g, mg or m/s2, for columns that name no unit.")] = None,
    scale: Annotated[float | None, typer.Option(help="So many g, or of --unit, in one count or volt.")] = None,
    range_g: Annotated[float | None, typer.Option("--range", help="In g: where the sensors clip.")] = None,
    timezone: Annotated[str | None, typer.Option(help="Such as Europe/Rome, for times that name no zone.")] = None,
    date_order: Annotated[DateOrder | None, typer.Option(help="For dates such as 01/02/2024.")] = None,
    channel: Annotated[
        list[str] | None,
        typer.Option(
            metavar="<column=name>",
            help="Read a column, by name or number, as n1_z, time or temperature; as nothing, to leave it out.",
        ),
    ] = None,
    temperature: Annotated[
        list[Path] | None, typer.Option(metavar="<path>", help="A separate file of times and temperatures.")
    ] = None,
    node_from_name: Annotated[bool, typer.Option("--node-from-name", help="Each file's name gives its node.")] = False,
    config_file: ConfigFile = None,
) -> ReadOptions:
    """The options for reading recordings. Those given here override the config's [recordings]."""
    base = ReadOptions()
    if config_file:
        from spanward_cli.config import load_config

        base = load_config(config_file).recordings
    given = {"rate_hz": rate, "unit": unit, "scale": scale, "range_g": range_g, "timezone": timezone}
    overrides: dict[str, Any] = {name: value for name, value in given.items() if value is not None}
    overrides |= {"date_order": date_order.value} if date_order else {}
    overrides |= {
        "temperature": tuple(temperature or base.temperature),
        "node_from_name": node_from_name or base.node_from_name,
    }
    overrides["channels"] = base.channels | pairs_of(channel, "--channel")
    return ReadOptions(**asdict(base) | overrides)


def reads_recordings(command: Callable[..., None]) -> Callable[..., None]:
    """Give a command the options of `_read_options`. They reach it together, as its first argument."""
    shared = inspect.signature(_read_options).parameters
    _, *specific = inspect.signature(command).parameters.items()

    def run(**given: Any) -> None:
        command(_read_options(**{name: given[name] for name in shared}), **{name: given[name] for name, _ in specific})

    run.__doc__ = command.__doc__
    parameters = list((dict(specific) | dict(shared) | dict(specific)).values())  # A command may reword an option.
    run.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
    run.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
    return run
