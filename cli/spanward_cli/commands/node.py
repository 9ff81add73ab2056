import time
from typing import Annotated, Literal

import typer

from spanward_cli.inventory import actor, seeded
from spanward_cli.options import ConfigFile, Json, Structure, Why
from spanward_cli.terminal import print_json, print_table

run = typer.Typer(help="Manage a structure's nodes. Changes apply at once.", no_args_is_help=True)
Node = Annotated[str, typer.Argument(help="The node's id.")]
OnEdge = Annotated[Literal["left", "right"] | None, typer.Option(help="Looking along the deck.")]
_POSITION = "In metres along the deck."


@run.command()
def add(
    structure: Structure,
    node: Node,
    position: Annotated[float | None, typer.Option(help=_POSITION)] = None,
    edge: OnEdge = None,
    config_file: ConfigFile = None,
) -> None:
    """Add a node, list one that already publishes, or bring a retired one back."""
    with seeded(config_file) as database, database.transaction():
        database.inventory.add_node(structure, node, time.time_ns(), actor())
        if position is not None:
            database.inventory.move_node(structure, node, position, edge, time.time_ns(), actor())
        stage = database.inventory.require(structure).nodes[node].stage
    print(f"Node {node} of {structure} is {stage}.")


@run.command()
def rename(
    structure: Structure,
    node: Node,
    name: Annotated[str, typer.Argument(help="The new name.")],
    config_file: ConfigFile = None,
) -> None:
    """Change what people see beside the id. That stays, since the node publishes under it."""
    with seeded(config_file) as database, database.transaction():
        database.inventory.rename_node(structure, node, name, time.time_ns(), actor())
    print(f"Node {node} of {structure} is now called {name}.")


@run.command()
def move(
    structure: Structure,
    node: Node,
    position: Annotated[float, typer.Argument(help=_POSITION)],
    edge: OnEdge = None,
    config_file: ConfigFile = None,
) -> None:
    """Give a node its place on the deck."""
    with seeded(config_file) as database, database.transaction():
        side = edge or database.inventory.require(structure).structure.edges.get(node)
        database.inventory.move_node(structure, node, position, side, time.time_ns(), actor())
    print(f"Node {node} of {structure} is at {position:g} m.")
    print(f"If the sensor itself has moved, start a new baseline: `spanward model baseline {structure}`.")


@run.command()
def retire(structure: Structure, node: Node, note: Why = "", config_file: ConfigFile = None) -> None:
    """Stop watching a node, and clear its sensor alarm. Its history stays."""
    with seeded(config_file) as database, database.transaction():
        database.inventory.retire_node(structure, node, time.time_ns(), actor(), note)
    print(f"Node {node} of {structure} is retired. `spanward node add {structure} {node}` would bring it back.")


@run.command("list")
def listing(structure: Structure, config_file: ConfigFile = None, as_json: Json = False) -> None:
    """List a structure's nodes, with their duty cycles."""
    with seeded(config_file) as database:
        entry = database.inventory.require(structure)
    rows = [
        {
            "node": name,
            "name": node.name or None,
            "stage": node.stage,
            "listed": node.is_listed,
            "position_m": entry.structure.positions_m.get(name),
            "every_min": round(node.pause_s / 60, 1) or None,
        }
        for name, node in entry.nodes.items()
    ]
    if as_json:
        print_json({"nodes": rows})
    elif rows:
        shown = (row | {"listed": "yes" if row["listed"] else "no"} for row in rows)
        print_table([*rows[0]], (["-" if cell is None else cell for cell in row.values()] for row in shown))
    else:
        print(f"{structure} has no nodes yet.")
