from pathlib import Path
from typing import Annotated

import typer

from spanward.words import counted
from spanward_cli.options import ConfigFile, Json
from spanward_cli.terminal import print_json, print_notes, progress_bars


def run(
    folder: Annotated[Path, typer.Argument(help="A new folder, or an earlier backup to bring up to date.")],
    config_file: ConfigFile = None,
    as_json: Json = False,
) -> None:
    """Copy the cloud's database, archive, models and signing key, while it runs."""
    from spanward_cli.config import load_config
    from spanward_cloud.archive.backup import back_up

    with progress_bars() as bar:
        copied = back_up(load_config(config_file).cloud_dir, folder, bar("Copying"))
    print_notes(f"{path} is left out: {why}." for path, why in copied.damaged.items())
    if as_json:
        print_json({"files": copied.files, "damaged": copied.damaged})
    else:
        print(f"Copied {counted(copied.files, 'file')} to {folder}. It holds the signing key, so keep it private.")
