"""The API's part for models."""

import time
from typing import Literal

from fastapi import APIRouter
from pydantic import Field

from spanward.times import from_iso
from spanward_cloud.console.api import TIME, Body, Note
from spanward_cloud.console.desk import AtDesk
from spanward_cloud.console.registry_views import RegistryView
from spanward_cloud.console.views import Commissioning
from spanward_cloud.retraining.choices import activate, start_baseline

router = APIRouter(prefix="/api")


class Why(Body):
    note: Note = ""


class NewBaseline(Body):
    since: str | None = Field(None, description=f"It is healthy from then on; by default, now. {TIME}")
    repairs: str | None = Field(None, description=f"When repairs began, if there were any. {TIME}")
    note: Note


@router.get("/models")
def models(desk: AtDesk) -> list[Commissioning]:
    """Each structure's model, or its progress towards one."""
    return desk.commissioning()


@router.get("/models/{structure}")
def registry(desk: AtDesk, structure: str) -> RegistryView:
    """Every version of its model, the training runs, and who chose what."""
    return desk.registry(structure)


@router.post("/models/{structure}/baseline")
def new_baseline(desk: AtDesk, structure: str, new: NewBaseline) -> RegistryView:
    """Commission it anew, after repairs or a change of sensor."""
    from_ns = from_iso(new.since) if new.since else time.time_ns()
    repairs_ns = from_iso(new.repairs) if new.repairs else None
    start_baseline(
        desk.record, desk.standing(structure).structure.id, from_ns, repairs_ns, desk.training, desk.user.name, new.note
    )
    return desk.registry(structure)


@router.post("/models/{structure}/promote/{version}")
def promote(desk: AtDesk, structure: str, version: int, why: Why) -> RegistryView:
    """Make a version the active one."""
    activate(desk.record, desk.shelf, structure, version, desk.user.name, why.note)
    return desk.registry(structure)


@router.post("/models/{structure}/{action}")
def choose(
    desk: AtDesk, structure: str, action: Literal["retrain", "pin", "unpin", "rollback"], why: Why
) -> RegistryView:
    """A rollback pins the version that it goes back to."""
    known, who = desk.standing(structure).structure.id, desk.user.name
    if action == "rollback":
        activate(desk.record, desk.shelf, known, None, who, why.note)
    else:
        with desk.record.transaction():
            if action == "retrain":
                desk.record.registry.ask(known, time.time_ns(), who, "a request")
            else:
                desk.record.registry.pin(known, action == "pin", time.time_ns(), who, why.note)
    return desk.registry(structure)
