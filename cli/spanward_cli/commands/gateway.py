from typing import Annotated

import typer

from spanward_cli.options import ConfigFile
from spanward_cli.terminal import start_daemon


def run(
    config_file: ConfigFile = None,
    name: Annotated[str | None, typer.Option("--id", help="Which gateway this is, instead of the config's.")] = None,
) -> None:
    """Run the gateway: judge the nodes' frames, and pass everything on."""
    stop = start_daemon()
    from msgspec.structs import replace

    from spanward_cli.config import load_config

    config = load_config(config_file)
    settings = replace(config.gateway, id=name or config.gateway.id)
    served = config.served_by(settings.id)
    from spanward.wire.signing import PUBLIC_NAME
    from spanward_gateway.daemon import run_gateway
    from spanward_gateway.structures import Assignment

    key = settings.cloud_key_file or config.data_dir / PUBLIC_NAME
    listed = {each.id: each.nodes for each in config.structures if each.id in served or not served}
    assignment = Assignment(listed, is_exclusive=bool(served))
    run_gateway(settings, config.mqtt, assignment, config.data_dir / f"gateway-{settings.id}", key, stop)
