from typing import Annotated

import typer

from spanward_cli.options import Json
from spanward_cli.terminal import print_json, stop_on_signal


def run(
    check: Annotated[
        bool, typer.Option("--check", help="Exit 0 once a structural alarm arrives, 1 if none does.")
    ] = False,
    as_json: Json = False,
) -> None:
    """Run everything on this machine, on four simulated bridges of which one gets damaged."""
    stop = stop_on_signal()
    from spanward_cli.demo.story import run_demo

    alarm = run_demo(check, quiet=as_json, stop=stop)
    if as_json:
        print_json({"alarm": alarm})
    if alarm is None and (check or not stop.is_set()):
        raise typer.Exit(1)
