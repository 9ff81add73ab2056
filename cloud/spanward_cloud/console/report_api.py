"""The JSON API's routes for reports."""

import time
from datetime import UTC

from fastapi import APIRouter
from pydantic import Field

from spanward.times import from_iso
from spanward_cloud.console.api import TIME, Body, Days, Since, Until
from spanward_cloud.console.context import CurrentRequest, period_of
from spanward_cloud.console.report import Overview, PeriodReport, overview_of, report_of
from spanward_cloud.database.remarks import Remark

router = APIRouter(prefix="/api")


class Signed(Body):
    since: str = Field(description=f"The start of the report's period. {TIME}")
    until: str = Field(description=f"Its end. {TIME}")
    name: str = Field(max_length=200)
    text: str = Field(max_length=10_000)


@router.get("/report")
def fleet_report(context: CurrentRequest, since: Since = None, until: Until = None, days: Days = 30) -> list[Overview]:
    """The report of the fleet: for each structure its state, conclusion, availability and alarms, worst first."""
    period_ns = period_of(since, until, days, time.time_ns())
    return [overview_of(context.database, current, *period_ns) for current in context.snapshot.structures()]


@router.get("/structures/{structure}/report")
def report(
    context: CurrentRequest, structure: str, since: Since = None, until: Until = None, days: Days = 30
) -> PeriodReport:
    """The report of a period: the present state, availability, modes, tilt, events, alarms and what was done."""
    period_ns = context.report_period_ns(structure, since, until, days, UTC)
    return report_of(context.database, context.structure_status(structure), *period_ns)


@router.post("/structures/{structure}/remarks", status_code=204)
def remark(context: CurrentRequest, structure: str, signed: Signed) -> None:
    """Add an engineer's remark to the report of a period."""
    period_ns, name = (from_iso(signed.since), from_iso(signed.until)), context.structure_status(structure).structure.id
    with context.database.transaction():
        context.database.remarks.add(
            name, Remark(*period_ns, time.time_ns(), context.user.name, signed.name, signed.text)
        )
