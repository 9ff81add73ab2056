from contextlib import closing
from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

from spanward.errors import InputError
from spanward.words import counted
from spanward_cli.options import ConfigFile, Json, Since, Structure, Until, period_ns
from spanward_cli.terminal import print_json, print_notes, progress_bars


class Format(StrEnum):
    CSV = "csv"
    PARQUET = "parquet"
    MSEED = "mseed"


def run(
    structure: Structure,
    out: Annotated[Path, typer.Option(help="A new or empty folder.", file_okay=False)],
    since: Since = None,
    until: Until = None,
    file_format: Annotated[Format, typer.Option("--format", help="With mseed, the tables are CSV.")] = Format.CSV,
    raw: Annotated[bool, typer.Option(help="Whether to write the samples too.")] = True,
    config_file: ConfigFile = None,
    as_json: Json = False,
) -> None:
    """Write a structure's raw data, records, modes, verdicts, indicators, events and alarms, by default of all time."""
    from spanward_cli.config import load_config
    from spanward_cloud.archive.export import export
    from spanward_cloud.database.database import Database

    if out.exists() and any(out.iterdir()):
        raise InputError(f"{out} is not empty. Name a new folder, so that two exports do not mix.")
    with closing(Database.existing(load_config(config_file).cloud_dir)) as database, progress_bars() as bar:
        database.require(structure)
        period = period_ns(since or "1970-01-01", until)
        counts = export(database, structure, period, out, file_format.value, raw, bar("Exporting"))
        damaged = {path: why for path, why in database.damage.files().items() if path.split("/")[1] == structure}
    print_notes(f"{path} is left out: {why}." for path, why in damaged.items())
    if as_json:
        print_json({**counts})
    else:
        written = (counted(count, name.removesuffix("s").replace("_", " ")) for name, count in counts.items())
        print(f"Wrote {', '.join(written)} to {out}.")
