"""What the commands that read or change the inventory share."""

import getpass
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from spanward_cloud.database.database import Database


def actor() -> str:
    return f"{getpass.getuser()} (command line)"


@contextmanager
def seeded(config_file: Path | None, must_exist: bool = False) -> Iterator[Database]:
    """The cloud's database, with what the config says in its inventory."""
    from spanward_cli.config import load_config
    from spanward_cloud.database.database import Database

    config = load_config(config_file)
    with closing(Database.existing(config.cloud_dir) if must_exist else Database(config.cloud_dir)) as database:
        with database.transaction():
            database.inventory.seed(config.cloud_structures, time.time_ns())
        yield database
