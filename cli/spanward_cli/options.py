"""Arguments and options that several commands share."""

from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer


class DateOrder(StrEnum):
    DMY = "dmy"
    MDY = "mdy"


Paths = Annotated[
    list[Path], typer.Argument(metavar="PATH...", help="CSV or Parquet files, or folders of them.")
]
Healthy = Annotated[
    list[Path], typer.Option(help="A file or folder from the healthy structure. May be repeated.")
]
Damaged = Annotated[
    list[Path], typer.Option(help="A file or folder from the damaged structure. May be repeated.")
]
ModelOut = Annotated[Path, typer.Option("--out", help="The model file to write.", dir_okay=False)]
ConfigFile = Annotated[Path | None, typer.Option("--config", help="The site's TOML file.")]
ReportFile = Annotated[
    Path | None, typer.Option("--report", help="Write a self-contained HTML page.", dir_okay=False)
]
Json = Annotated[bool, typer.Option("--json", help="Print one JSON object and nothing else.")]
Seed = Annotated[int, typer.Option(help="The same seed and data give the same model.", min=0, max=2**32)]

Rate = Annotated[float | None, typer.Option("--rate", help="In Hz, for files with no time column.")]
Unit = Annotated[str | None, typer.Option("--unit", help="g, mg or m/s2, for columns that name no unit.")]
Zone = Annotated[
    str | None, typer.Option("--timezone", help="Such as Europe/Rome, for times that name no zone.")
]
Order = Annotated[DateOrder | None, typer.Option("--date-order", help="For dates such as 01/02/2024.")]
