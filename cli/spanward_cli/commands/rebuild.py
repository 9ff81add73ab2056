from contextlib import closing

from spanward.errors import InputError
from spanward_cli.options import ConfigFile, Json
from spanward_cli.terminal import print_json


def run(config_file: ConfigFile = None, as_json: Json = False) -> None:
    """Have the cloud write its whole record to InfluxDB again."""
    from spanward_cli.config import load_config
    from spanward_cloud.store.influx import start_over
    from spanward_cloud.store.record import Record

    config = load_config(config_file)
    if config.cloud.influxdb is None:
        raise InputError("there is no InfluxDB to rebuild: set influxdb in [cloud]")
    with closing(Record.existing(config.cloud_dir)) as record:
        start_over(record)
    if as_json:
        print_json({"influxdb": config.cloud.influxdb.url})
    else:
        print(f"The cloud daemon will write everything to {config.cloud.influxdb.url} again, and go on with new data.")
