import time
from typing import Annotated

import typer

from spanward.errors import InputError
from spanward.times import iso, readable
from spanward_cli.inventory import actor, seeded
from spanward_cli.options import ConfigFile, Json, Structure, Why
from spanward_cli.terminal import print_json, print_table

run = typer.Typer(help="Manage the inventory of structures. Changes apply at once.", no_args_is_help=True)
Gateway = Annotated[str | None, typer.Option(help="The id of the gateway that serves it.")]
Latitude = Annotated[float | None, typer.Option(help="In degrees north.")]
Longitude = Annotated[float | None, typer.Option(help="In degrees east.")]


def _given(**settings: object) -> dict[str, object]:
    return {key: value for key, value in settings.items() if value is not None}


@run.command()
def add(
    structure: Structure,
    name: Annotated[str | None, typer.Option(help="What people call it.")] = None,
    gateway: Gateway = None,
    span: Annotated[list[float] | None, typer.Option(help="A span's length in metres. May be repeated.")] = None,
    every_min: Annotated[float | None, typer.Option(help="From one record to the next, if its nodes sleep.")] = None,
    config_file: ConfigFile = None,
) -> None:
    """Add a structure, list one that already publishes, or bring a retired one back."""
    settings = _given(name=name, gateway=gateway, spans_m=span or None, every_min=every_min)
    with seeded(config_file) as database, database.transaction():
        database.inventory.add(structure, time.time_ns(), actor(), settings)
        stage = database.inventory.require(structure).stage
    print(f"{structure} is {stage}.")


@run.command()
def rename(
    structure: Structure, name: Annotated[str, typer.Argument(help="The new name.")], config_file: ConfigFile = None
) -> None:
    """Change what people see. The id stays, since the nodes publish under it."""
    with seeded(config_file) as database, database.transaction():
        database.inventory.change(structure, time.time_ns(), actor(), f"renamed to {name}", {"name": name})
    print(f"{structure} is now called {name}.")


@run.command()
def move(
    structure: Structure,
    gateway: Gateway = None,
    latitude: Latitude = None,
    longitude: Longitude = None,
    config_file: ConfigFile = None,
) -> None:
    """Move a structure to another gateway, or on the map."""
    if not (settings := _given(gateway=gateway, latitude=latitude, longitude=longitude)):
        raise InputError("give --gateway, or --latitude and --longitude")
    what = "moved to " + ", ".join(f"{key} {value}" for key, value in settings.items())
    with seeded(config_file) as database, database.transaction():
        database.inventory.change(structure, time.time_ns(), actor(), what, settings)
    print(f"{structure} has {what}.")


@run.command()
def retire(structure: Structure, note: Why = "", config_file: ConfigFile = None) -> None:
    """Stop watching a structure, and close its alarms. Its history stays."""
    with seeded(config_file) as database, database.transaction():
        database.inventory.retire(structure, time.time_ns(), actor(), note)
    print(f"{structure} is retired. `spanward structure add {structure}` would bring it back.")


@run.command("list")
def listing(config_file: ConfigFile = None, as_json: Json = False) -> None:
    """List the structures, and the publishers that nobody has listed."""
    with seeded(config_file) as database:
        rows = [
            {
                "structure": name,
                "name": entry.structure.title,
                "stage": entry.stage,
                "listed": entry.is_listed,
                "gateway": entry.structure.gateway,
                "nodes": len(entry.nodes) - len(entry.retired_nodes),
            }
            for name, entry in database.inventory.entries().items()
        ]
    if as_json:
        print_json({"structures": rows})
    elif rows:
        shown = (row | {"listed": "yes" if row["listed"] else "no", "gateway": row["gateway"] or "any"} for row in rows)
        print_table([*rows[0]], ([*row.values()] for row in shown))
    else:
        print("There are no structures yet.")


@run.command()
def history(structure: Structure, config_file: ConfigFile = None, as_json: Json = False) -> None:
    """Show who has changed a structure or its nodes, and when."""
    with seeded(config_file) as database:
        database.inventory.require(structure)
        changes = [(deed.at_ns, deed.who, deed.what) for deed in database.audit.deeds(structure)[::-1]]
    if as_json:
        print_json({"changes": [{"at": iso(at_ns), "who": who, "what": what} for at_ns, who, what in changes]})
    else:
        print_table(("when", "who", "what"), ((readable(at_ns), who, what) for at_ns, who, what in changes))
