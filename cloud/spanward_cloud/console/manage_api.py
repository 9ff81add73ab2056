"""The JSON API's routes for administrators: structures, nodes, recipients and users. Each change is audited."""

import csv
import re
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import datetime
from typing import Annotated, Literal

from fastapi import APIRouter, HTTPException
from pydantic import BeforeValidator, Field

from spanward.errors import InputError
from spanward.monitor.alarms import Kind
from spanward.times import to_datetime
from spanward.wire.messages import MAX_NODES
from spanward_cloud.console.api import Body
from spanward_cloud.console.context import AdministratorsRequest, RequestContext
from spanward_cloud.console.registry_api import Why
from spanward_cloud.database.accounts import Role, User
from spanward_cloud.database.inventory import Life
from spanward_cloud.database.recipients import Recipient, Schedule
from spanward_cloud.feeds.addresses import Sender

router = APIRouter(prefix="/api")

_MOST_SPANS = 500
_MOST_DEEDS = 500


def _lengths(given: object) -> object:
    """Spans may be typed as "27, 34, 25", and equal ones as "30 x 25"."""
    if not isinstance(given, str):
        return given or []
    parts = [re.split(r"[x*×]", part) for part in re.split(r"[,;]", given.lower()) if part.strip()]
    return [last.strip() for *count, last in parts for _ in range(min(int(count[0]), _MOST_SPANS + 1) if count else 1)]


def _table(given: object) -> object:
    """Nodes may be typed or pasted a line each: id, position, edge and name."""
    if not isinstance(given, str):
        return given
    rows = csv.reader(
        filter(str.strip, given.splitlines()), delimiter="\t" if "\t" in given else ",", skipinitialspace=True
    )
    return [*map(_place, rows)]


def _place(row: list[str]) -> dict[str, str]:
    node, position_m, edge, *name = (cell.strip() for cell in [*row, "", ""])
    cells = {"node": node, "position_m": position_m, "edge": edge.lower(), "name": ", ".join(filter(None, name))}
    return {key: cell for key, cell in cells.items() if cell}


Text = Annotated[str, BeforeValidator(lambda given: given or ""), Field(max_length=200)]


class Description(Body):
    """Whatever is left out stays as it is."""

    name: Text = ""
    spans_m: Annotated[list[float], BeforeValidator(_lengths), Field(max_length=_MOST_SPANS)] = Field([])
    gateway: str | None = None
    timezone: str = "UTC"
    latitude: float | None = None
    longitude: float | None = None
    every_min: float = Field(0, description="From one record to the next; 0 learns it")
    record_min: float = 10


class NewStructure(Description):
    structure: str


class Place(Body):
    node: str
    position_m: float | None = None
    edge: Literal["left", "right"] | None = None
    name: Text = ""


class Places(Body):
    nodes: Annotated[list[Place], BeforeValidator(_table), Field(max_length=MAX_NODES)]


class Wishes(Body):
    address: str
    kinds: list[Kind] = Field([], description="The kinds of alarm of which to tell")
    structures: list[str] = Field([], description="By default, all")
    reports: Schedule = "never"


class Account(Body):
    name: str
    role: Role
    password: str | None = Field(None, description="A new one ends the user's tokens and sessions")


@dataclass
class RecipientView:
    id: int
    address: str
    kinds: list[Kind]
    structures: list[str]
    reports: Schedule


@dataclass
class UserView:
    name: str
    role: Role


@dataclass
class DeedView:
    at: datetime
    who: str
    structure: str | None
    what: str


@contextmanager
def _acting(context: RequestContext, structure: str | None = None) -> Iterator[tuple[int, str]]:
    """A transaction, with the time and the user for the audit trail."""
    if structure is not None and not context.database.inventory.entries(structure):
        raise HTTPException(404, "no such structure")
    with context.database.transaction():
        yield time.time_ns(), context.user.name


@router.post("/structures", status_code=204)
def add_structure(context: AdministratorsRequest, new: NewStructure) -> None:
    """Add a structure, list one that already publishes, or bring a retired one back."""
    known = context.database.inventory.entries(new.structure).get(new.structure)
    if known and known.is_listed and known.stage is not Life.RETIRED:
        raise InputError(f"there is a structure '{new.structure}' already")
    with _acting(context) as deed:
        context.database.inventory.add(new.structure, *deed, new.model_dump(exclude_unset=True, exclude={"structure"}))


@router.post("/structures/{structure}/description", status_code=204)
def describe(context: AdministratorsRequest, structure: str, description: Description) -> None:
    """Change a structure's name, spans, gateway, time zone, place or duty cycle."""
    with _acting(context, structure) as deed:
        known, given = (
            context.database.inventory.require(structure).structure,
            description.model_dump(exclude_unset=True),
        )
        changes = {k: v for k, v in given.items() if getattr(known, k) != (tuple(v) if isinstance(v, list) else v)}
        if changes:
            what = "; ".join(f"{key} set to {value}" for key, value in changes.items())
            context.database.inventory.change(structure, *deed, what, changes)


@router.post("/structures/{structure}/retire", status_code=204)
def retire_structure(context: AdministratorsRequest, structure: str, why: Why) -> None:
    """Stop watching a structure, and close its alarms. Its history stays."""
    with _acting(context, structure) as deed:
        context.database.inventory.retire(structure, *deed, why.note)


@router.post("/structures/{structure}/nodes", status_code=204)
def place_node(context: AdministratorsRequest, structure: str, place: Place) -> None:
    """Add a node or bring a retired one back, and set its place and its name."""
    place_nodes(context, structure, Places(nodes=[place]))


@router.post("/structures/{structure}/layout", status_code=204)
def place_nodes(context: AdministratorsRequest, structure: str, places: Places) -> None:
    """The same for many nodes, all or none. Those that are left out stay as they are."""
    inventory = context.database.inventory
    with _acting(context, structure) as deed:
        entry = inventory.require(structure)
        for place in places.nodes:
            node, known = place.node, entry.nodes.get(place.node)
            if not (known and known.is_listed) or known.stage is Life.RETIRED:
                inventory.add_node(structure, node, *deed)
            if (place.position_m, place.edge) != (
                entry.structure.positions_m.get(node),
                entry.structure.edges.get(node),
            ):
                inventory.move_node(structure, node, place.position_m, place.edge, *deed)
            if place.name != (known.name if known else ""):
                inventory.rename_node(structure, node, place.name, *deed)


@router.post("/structures/{structure}/nodes/{node}/{action}", status_code=204)
def retire_node(
    context: AdministratorsRequest, structure: str, node: str, action: Literal["retire", "restore"], why: Why
) -> None:
    """Stop watching a node, or watch it again. Its history stays."""
    with _acting(context, structure) as deed:
        if action == "retire":
            context.database.inventory.retire_node(structure, node, *deed, why.note)
        else:
            context.database.inventory.add_node(structure, node, *deed)


@router.get("/recipients")
def recipients(context: AdministratorsRequest) -> list[RecipientView]:
    """Who is told by mail, and of what."""
    return [
        RecipientView(number, each.address, [*each.kinds], [*each.structures], each.reports)
        for number, each in context.database.recipients.by_id().items()
    ]


@router.post("/recipients", status_code=204)
def set_recipient(context: AdministratorsRequest, wishes: Wishes) -> None:
    """Add a recipient, or change the one with that address."""
    if context.settings.mail is None:
        raise InputError("the cloud has no mail account: set [cloud.mail] in the config")
    with _acting(context) as deed:
        for structure in wishes.structures:
            context.database.inventory.require(structure)
        recipient = Recipient(wishes.address.strip(), tuple(wishes.kinds), tuple(wishes.structures), wishes.reports)
        context.database.recipients.set(recipient, *deed)


@router.post("/recipients/{number}/test", status_code=204)
def try_recipient(context: AdministratorsRequest, number: int) -> None:
    """Send a recipient a test."""
    if not (context.settings.mail and (recipient := context.database.recipients.by_id().get(number))):
        raise HTTPException(404, "no such recipient")
    if not Sender(context.settings.mail, "[cloud.mail]", recipient.address).send(
        "Spanward: a test", "Mail will reach you."
    ):
        raise HTTPException(502, "the mail server did not take it")


@router.delete("/recipients/{number}", status_code=204)
def remove_recipient(context: AdministratorsRequest, number: int) -> None:
    """Tell a recipient no more."""
    with _acting(context) as deed:
        context.database.recipients.remove(number, *deed)


@router.get("/users")
def users(context: AdministratorsRequest) -> list[UserView]:
    """The console's users."""
    return [UserView(*user) for user in context.database.accounts.users()]


@router.post("/users", status_code=204)
def set_user(context: AdministratorsRequest, account: Account) -> None:
    """Add a user, or change a user's role or password. An administrator must remain."""
    accounts, user = context.database.accounts, User(account.name.strip(), account.role)
    with _acting(context) as deed:
        if account.password is None and accounts.get(user.name):
            accounts.set_role(user, *deed)
        else:
            accounts.set(user, account.password or "", *deed)
        _require_an_administrator(context)


@router.delete("/users/{name}", status_code=204)
def remove_user(context: AdministratorsRequest, name: str) -> None:
    """Remove a user. An administrator must remain."""
    with _acting(context) as deed:
        context.database.accounts.remove(name, *deed)
        _require_an_administrator(context)


@router.get("/audit")
def audit(context: AdministratorsRequest, structure: str | None = None) -> list[DeedView]:
    """The latest 500 changes to structures, nodes, recipients and users, newest first."""
    deeds = context.database.audit.deeds(structure, _MOST_DEEDS)
    return [DeedView(to_datetime(deed.at_ns), deed.who, deed.structure or None, deed.what) for deed in deeds]


def _require_an_administrator(context: RequestContext) -> None:
    if not any(user.role is Role.ADMINISTRATOR for user in context.database.accounts.users()):
        raise InputError("there would be no administrator. Make someone one first")
