from spanward_cli.options import ConfigFile
from spanward_cli.terminal import start_daemon


def run(config_file: ConfigFile = None) -> None:
    """Run the gateway: judge the nodes' frames, and pass everything on."""
    stop = start_daemon()
    from spanward_cli.config import load_config

    config = load_config(config_file)
    from spanward_gateway.daemon import run_gateway

    run_gateway(config.gateway, config.mqtt, config.data_dir / f"gateway-{config.gateway.id}", stop)
