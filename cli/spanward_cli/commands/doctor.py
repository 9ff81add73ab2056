from typing import Annotated

import typer

from spanward_cli.options import ConfigFile, Json
from spanward_cli.terminal import print_json


def run(
    config_file: ConfigFile = None,
    notify: Annotated[bool, typer.Option("--notify", help="Also send a test to every notification address.")] = False,
    as_json: Json = False,
) -> None:
    """Try a round trip through the config's brokers, InfluxDB and Grafana. Exits 1 if any fails."""
    from spanward_cli.checkup import check_up
    from spanward_cli.config import load_config

    checks = []
    for check in check_up(load_config(config_file), notify):
        checks.append(check)
        if not as_json:
            print(
                f"{ {True: 'ok', False: 'FAILED', None: 'skipped'}[check.ok]:8}{check.name}: {check.detail}", flush=True
            )
    if as_json:
        print_json({"checks": [check._asdict() for check in checks]})
    if any(check.ok is False for check in checks):
        raise typer.Exit(1)
