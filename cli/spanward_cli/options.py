"""Arguments and options that several commands share."""

import inspect
import time
from collections.abc import Callable
from enum import StrEnum
from pathlib import Path
from typing import Annotated, Any

import typer

from spanward.errors import InputError
from spanward.times import DAY_NS, from_iso
from spanward.traces.options import ReadOptions


class DateOrder(StrEnum):
    DMY = "dmy"
    MDY = "mdy"


Paths = Annotated[list[Path], typer.Argument(metavar="PATH", help="CSV or Parquet files, or folders of them.")]
Healthy = Annotated[list[Path], typer.Option(help="A file or folder from the healthy structure. May be repeated.")]
Damaged = Annotated[list[Path], typer.Option(help="A file or folder from the damaged structure. May be repeated.")]
ModelOut = Annotated[Path, typer.Option("--out", help="The model file to write.", dir_okay=False)]
ConfigFile = Annotated[Path | None, typer.Option("--config", help="The site's TOML file.")]
ReportFile = Annotated[Path | None, typer.Option("--report", help="Write a self-contained HTML page.", dir_okay=False)]
Json = Annotated[bool, typer.Option("--json", help="Print one JSON object and nothing else.")]
Since = Annotated[
    str | None,
    typer.Option("--from", metavar="TIME", help="Such as 2025-06-01 or 2025-06-01T14:00+02:00; UTC unless it says."),
]
Until = Annotated[str | None, typer.Option("--until", metavar="TIME", help="The period ends just before this.")]
Settings = Annotated[
    list[str] | None,
    typer.Option("--set", metavar="KEY=VALUE", help="Such as bits=8 or rule=eprop-random. May be repeated."),
]
Seed = Annotated[int, typer.Option(help="The same seed and data give the same model.", min=0, max=2**32)]


def settings_of(given: list[str] | None) -> dict[str, object]:
    if not all("=" in each for each in given or ()):
        raise InputError("--set takes KEY=VALUE")
    return {key.strip(): value.strip() for key, _, value in (each.partition("=") for each in given or ())}


def period_ns(since: str | None, until: str | None) -> tuple[int, int]:
    """By default it ends now, and lasts 30 days."""
    until_ns = from_iso(until) if until else time.time_ns()
    since_ns = from_iso(since) if since else max(until_ns - 30 * DAY_NS, 0)
    if until_ns <= since_ns:
        raise InputError("--until must be later than --from")
    return since_ns, until_ns


def _read_options(
    rate: Annotated[float | None, typer.Option(help="In Hz, for files with no time column.")] = None,
    unit: Annotated[str | None, typer.Option(help="g, mg or m/s2, for columns that name no unit.")] = None,
    timezone: Annotated[str | None, typer.Option(help="Such as Europe/Rome, for times that name no zone.")] = None,
    date_order: Annotated[DateOrder | None, typer.Option(help="For dates such as 01/02/2024.")] = None,
) -> ReadOptions:
    return ReadOptions(rate, unit, timezone, date_order.value if date_order else None)


def reads_recordings(command: Callable[..., None]) -> Callable[..., None]:
    """Give a command the options above. They reach it as one, its first argument."""
    shared = inspect.signature(_read_options).parameters
    own = list(inspect.signature(command).parameters.values())[1:]

    def run(**given: Any) -> None:
        command(_read_options(**{name: given.pop(name) for name in shared}), **given)

    run.__doc__ = command.__doc__
    parameters = [*own, *shared.values()]
    run.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
    run.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
    return run
