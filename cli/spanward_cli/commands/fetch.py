from contextlib import closing

from spanward_cli.options import ConfigFile, Since, Structure, Until, period_ns


def run(
    structure: Structure,
    since: Since,
    until: Until,
    config_file: ConfigFile = None,
) -> None:
    """Ask a gateway in `events` mode for the raw data of a period."""
    from spanward.times import readable
    from spanward_cli.config import load_config
    from spanward_cloud.store.record import Record

    since_ns, until_ns = period_ns(since, until)
    with closing(Record.existing(load_config(config_file).cloud_dir)) as record, record.transaction():
        record.require(structure)
        record.want(structure, since_ns, until_ns)
    print(f"Asked for {readable(since_ns)} to {readable(until_ns)}. What the gateway holds of it goes to the archive.")
