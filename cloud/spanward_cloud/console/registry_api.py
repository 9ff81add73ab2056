"""The JSON API's routes for models."""

import time
from typing import Literal

from fastapi import APIRouter
from pydantic import Field

from spanward.times import from_iso
from spanward_cloud.console.api import TIME, Body, Note
from spanward_cloud.console.context import CurrentRequest
from spanward_cloud.console.registry_views import RegistryView
from spanward_cloud.console.views import Commissioning
from spanward_cloud.models.choices import activate, start_baseline

router = APIRouter(prefix="/api")


class Why(Body):
    note: Note = ""


class NewBaseline(Body):
    since: str | None = Field(None, description=f"It is healthy from then on; by default, now. {TIME}")
    repairs: str | None = Field(None, description=f"When repairs began, if there were any. {TIME}")
    note: Note


@router.get("/models")
def models(context: CurrentRequest) -> list[Commissioning]:
    """Each structure's model, or its progress towards one."""
    return context.commissionings()


@router.get("/models/{structure}")
def registry(context: CurrentRequest, structure: str) -> RegistryView:
    """Every version of the structure's model, the training runs, and who chose what."""
    return context.registry(structure)


@router.post("/models/{structure}/baseline")
def new_baseline(context: CurrentRequest, structure: str, new: NewBaseline) -> RegistryView:
    """Commission the structure anew, after repairs or a change of sensor."""
    from_ns = from_iso(new.since) if new.since else time.time_ns()
    repairs_ns = from_iso(new.repairs) if new.repairs else None
    start_baseline(
        context.database,
        context.structure_status(structure).structure.id,
        from_ns,
        repairs_ns,
        context.settings.training,
        context.user.name,
        new.note,
    )
    return context.registry(structure)


@router.post("/models/{structure}/promote/{version}")
def promote(context: CurrentRequest, structure: str, version: int, why: Why) -> RegistryView:
    """Make a version the active one."""
    structure = context.structure_status(structure).structure.id
    activate(context.database, context.models, structure, version, context.user.name, why.note)
    return context.registry(structure)


@router.post("/models/{structure}/{action}")
def choose(
    context: CurrentRequest,
    structure: str,
    action: Literal["retrain", "pin", "unpin", "rollback", "cancel-baseline"],
    why: Why,
) -> RegistryView:
    """Request training, pin or unpin the active version, roll back and pin, or give up a new baseline."""
    structure_id, who = context.structure_status(structure).structure.id, context.user.name
    if action == "rollback":
        activate(context.database, context.models, structure_id, None, who, why.note)
    else:
        with context.database.transaction():
            if action == "retrain":
                context.database.registry.ask(structure_id, time.time_ns(), who, "a request")
            elif action == "cancel-baseline":
                context.database.registry.cancel_baseline(structure_id, time.time_ns(), who, why.note)
            else:
                context.database.registry.pin(structure_id, action == "pin", time.time_ns(), who, why.note)
    return context.registry(structure)
