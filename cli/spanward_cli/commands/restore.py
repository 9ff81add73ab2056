from pathlib import Path
from typing import Annotated

import typer

from spanward.words import counted
from spanward_cli.options import ConfigFile, Json
from spanward_cli.terminal import print_json, print_notes, progress_bars


def run(
    folder: Annotated[Path, typer.Argument(help="What `spanward backup` wrote.")],
    config_file: ConfigFile = None,
    as_json: Json = False,
) -> None:
    """Restore a backup to a cloud that has no database."""
    from spanward_cli.config import load_config
    from spanward_cloud.archive.backup import restore

    target = load_config(config_file).cloud_dir
    with progress_bars() as bar:
        copied = restore(folder, target, bar("Copying"))
    print_notes(f"{path} is left out: {why}." for path, why in copied.damaged.items())
    if as_json:
        print_json({"files": copied.files, "damaged": copied.damaged})
    else:
        print(f"Restored {counted(copied.files, 'file')} to {target}. Start the cloud.")
