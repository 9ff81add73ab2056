import time
from pathlib import Path
from typing import Annotated

import typer

from spanward.words import counted
from spanward_cli.inventory import seeded
from spanward_cli.options import ConfigFile, Json, Since, Until, period_ns
from spanward_cli.terminal import print_json


def run(
    structure: Annotated[str | None, typer.Argument(help="The structure's id; by default, the whole fleet.")] = None,
    since: Since = None,
    until: Until = None,
    out: Annotated[
        Path | None, typer.Option(help="The page to write.  [default: STRUCTURE.html, or fleet.html]", dir_okay=False)
    ] = None,
    config_file: ConfigFile = None,
    as_json: Json = False,
) -> None:
    """Write a printable report of a structure or of the fleet, by default from the last 30 days of data."""
    import msgspec

    from spanward_cloud.console import report
    from spanward_cloud.console.pages import PAGES
    from spanward_cloud.models.cache import ModelCache
    from spanward_cloud.status.snapshot import urgency
    from spanward_cloud.status.stored import stored_status

    period = period_ns(since, until)
    with seeded(config_file, must_exist=True) as database:
        find_model = ModelCache(database.folder / "models", {}).get
        if structure:
            database.require(structure)
            current = stored_status(database, find_model, structure, time.time_ns())
            period = period if since or until else report.default_period(database, current)
            values = report.page_values(database, current, find_model(current.model) if current.model else None, period)
            result = values["report"]
            summary = f"{counted(result.records, 'record')} and {counted(len(result.alarms), 'alarm')}"
        else:
            fleet = (stored_status(database, find_model, name, time.time_ns()) for name in database.structures())
            watched = sorted((current for current in fleet if current.is_watched), key=urgency)
            values = {"lines": [report.overview_of(database, current, *period) for current in watched]}
            result, summary = {"structures": values["lines"]}, counted(len(watched), "structure")
    if out or not as_json:
        out = out or Path(f"{structure or 'fleet'}.html")
        PAGES.write(out, "report.html" if structure else "fleet_report.html", **values)
    if as_json:
        print_json(msgspec.to_builtins(result))
    else:
        print(f"Wrote {out}: {summary}.")
