"""The reports as they are mailed: the conclusion in the text, and the whole page attached."""

from zoneinfo import ZoneInfo

from spanward.reports.zones import text_in_zone
from spanward.times import Period, to_datetime
from spanward_cloud.console import report
from spanward_cloud.console.pages import PAGES
from spanward_cloud.database.database import Database
from spanward_cloud.feeds.mail import Letter
from spanward_cloud.models.cache import ModelCache
from spanward_cloud.status.snapshot import StatusSnapshot


def write_letter(
    snapshot: StatusSnapshot, models: ModelCache, database: Database, structure: str | None, period_ns: Period
) -> Letter | None:
    """The report of a structure, or with None of the fleet. One that is no longer watched has none."""
    if structure is None:
        lines = [report.overview_of(database, current, *period_ns) for current in snapshot.structures()]
        body = "\n".join(f"{line.name}: {line.state}. {line.action}" for line in lines) or "There are no structures."
        page = PAGES.standalone("fleet_report.html", lines=lines)
        return Letter(f"Report on the fleet, {_dates(period_ns, 'UTC')}", body, page)
    if (current := next((each for each in snapshot.structures() if each.structure.id == structure), None)) is None:
        return None
    values = report.page_values(database, current, models.get(current.model) if current.model else None, period_ns)
    found, zone = values["report"], current.structure.timezone
    subject = f"Report on {found.name}, {_dates(period_ns, zone)}: {found.state}"
    body = text_in_zone(f"{found.conclusion}\n\n{found.action}", zone)
    return Letter(subject, body, PAGES.standalone("report.html", **values))


def _dates(period_ns: Period, zone: str) -> str:
    return " to ".join(
        f"{to_datetime(ns).astimezone(ZoneInfo(zone)):%Y-%m-%d}" for ns in (period_ns[0], period_ns[1] - 1000)
    )
