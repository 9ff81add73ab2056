from pathlib import Path
from typing import Annotated

import typer

from spanward.words import counted
from spanward_cli.options import ConfigFile, Json
from spanward_cli.terminal import print_json, print_notes, progress_bars


def run(
    backup: Annotated[Path | None, typer.Argument(help="A backup to check instead, or to repair from.")] = None,
    repair: Annotated[
        bool, typer.Option("--repair", help="Rebuild the database, and take files from the backup.")
    ] = False,
    config_file: ConfigFile = None,
    as_json: Json = False,
) -> None:
    """Check the cloud's database, archive and models, or a backup. Exits 1 if anything is damaged."""
    from dataclasses import asdict

    from spanward_cli.config import load_config
    from spanward_cloud.archive.verification import verify_backup, verify_cloud

    with progress_bars() as bar:
        if backup and not repair:
            verified = verify_backup(backup, bar("Checking"))
            remedy = "Delete what is damaged, and back up again."
        else:
            verified = verify_cloud(load_config(config_file).cloud_dir, bar("Checking"), repair, backup)
            remedy = "Its samples count as gaps." if repair else "`spanward verify --repair BACKUP` mends what it can."
    if as_json:
        print_json(asdict(verified))
    else:
        print(*verified.repaired, sep="\n", end="\n" * bool(verified.repaired))
        for what, why in verified.damaged.items():
            print(f"DAMAGED {what}: {why}")
        outcome = f"found {counted(len(verified.damaged), 'fault')}. {remedy}" if verified.damaged else "all is sound."
        print(f"Checked the database and {counted(verified.files, 'file')}: {outcome}")
        print_notes(f"{what} was set aside: {why}" for what, why in verified.set_aside)
        if verified.unsealed:
            print_notes([f"{counted(verified.unsealed, 'file')} of the first release could be read, but not checked."])
    if verified.damaged:
        raise typer.Exit(1)
