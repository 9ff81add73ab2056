import sys
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from spanward_cli.inventory import actor
from spanward_cli.options import ConfigFile, Json
from spanward_cli.terminal import print_json, print_table

if TYPE_CHECKING:
    from spanward_cloud.database.accounts import Accounts

run = typer.Typer(help="Manage who may use the console. Changes apply at once.", no_args_is_help=True)
Name = Annotated[str, typer.Argument(help="The user's name.")]


@contextmanager
def _accounts(config_file: Path | None) -> Iterator[Accounts]:
    from spanward_cli.config import load_config
    from spanward_cloud.database.database import Database

    with closing(Database(load_config(config_file).cloud_dir)) as database, database.transaction():
        yield database.accounts


@run.command()
def add(
    name: Name,
    operator: Annotated[bool, typer.Option("--operator", help="May act on alarms and models.")] = False,
    admin: Annotated[bool, typer.Option("--admin", help="May also manage the fleet and its users.")] = False,
    viewer: Annotated[bool, typer.Option("--viewer", help="Only reads. A new user is one by default.")] = False,
    config_file: ConfigFile = None,
) -> None:
    """Add a user, or give one a new password. The password is asked for, or read from standard input."""
    from spanward_cloud.database.accounts import Role, User

    if sys.stdin.isatty():
        password = typer.prompt("Password", hide_input=True, confirmation_prompt=True)
    else:
        password = sys.stdin.readline().rstrip("\r\n")
    role = Role.ADMINISTRATOR if admin else Role.OPERATOR if operator else Role.VIEWER if viewer else None
    with _accounts(config_file) as accounts:
        known = accounts.get(name)
        user = User(name, role or (known.role if known else Role.VIEWER))
        accounts.set(user, password, time.time_ns(), actor())
    since = "Their earlier tokens and sessions have ended." if known else "Everyone now has to log in."
    print(f"{name} can log in as {user.role}. {since}")


@run.command()
def token(
    name: Name,
    revoke: Annotated[bool, typer.Option("--revoke", help="End all the user's tokens and sessions instead.")] = False,
    config_file: ConfigFile = None,
) -> None:
    """Print a new API token with that user's role. It is shown only once."""
    with _accounts(config_file) as accounts:
        if revoke:
            accounts.revoke_all(name)
        message = f"{name}'s tokens and sessions have ended." if revoke else accounts.issue(name, time.time_ns())
    print(message)


@run.command()
def remove(name: Name, config_file: ConfigFile = None) -> None:
    """Remove a user. The audit trail keeps the name."""
    with _accounts(config_file) as accounts:
        accounts.remove(name, time.time_ns(), actor())
        is_last = not accounts.users()
    print(f"Removed {name}." + " Nobody can use the console until you add a user." * is_last)


@run.command("list")
def listing(config_file: ConfigFile = None, as_json: Json = False) -> None:
    """List the users."""
    with _accounts(config_file) as accounts:
        users, are_required = accounts.users(), accounts.are_required()
    if as_json:
        print_json({"users": [user._asdict() for user in users]})
    elif users:
        print_table(("user", "role"), users)
    elif are_required:
        print("There are no users any more, so nobody can use the console.")
    else:
        print("There are no users, so the console is open to this machine and closed to all others.")
