from pathlib import Path
from typing import Annotated

import typer

from spanward.words import counted
from spanward_cli.inventory import seeded
from spanward_cli.options import ConfigFile, Json, Since, Structure, Until, period_ns
from spanward_cli.terminal import print_json


def run(
    structure: Structure,
    since: Since = None,
    until: Until = None,
    out: Annotated[
        Path | None, typer.Option(help="The page to write.  [default: STRUCTURE.html]", dir_okay=False)
    ] = None,
    config_file: ConfigFile = None,
    as_json: Json = False,
) -> None:
    """Write a printable report of a structure, by default of the last 30 days."""
    import msgspec

    from spanward_cloud.console import report
    from spanward_cloud.console.pages import PAGES

    period = period_ns(since, until)
    with seeded(config_file, must_exist=True) as database:
        database.require(structure)
        values = report.page_values(database, database.inventory.described(structure), *period)
    if out or not as_json:
        out = out or Path(f"{structure}.html")
        PAGES.write(out, "report.html", **values)
    if as_json:
        print_json(msgspec.to_builtins(values["report"]))
    else:
        summary = values["report"]
        print(f"Wrote {out}: {counted(summary.records, 'record')} and {counted(len(summary.alarms), 'alarm')}.")
