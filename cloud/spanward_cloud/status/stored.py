"""A structure's present state from the database alone, for the commands, which run beside the cloud or without it."""

from spanward.settings import Structure
from spanward.times import SECOND_NS
from spanward_cloud.database.database import Database
from spanward_cloud.database.inventory import Entry, Life
from spanward_cloud.database.monitors import FindModel
from spanward_cloud.status.snapshot import StructureStatus, with_cases


def stored_status(database: Database, find_model: FindModel, name: str, now_ns: int) -> StructureStatus:
    """Arrivals are not stored, so a node counts as silent once its data is no longer fresh."""
    entry = database.inventory.entries(name).get(name) or Entry(Structure(name), Life.ACTIVE, is_listed=False)
    monitor = database.monitors.load(find_model, [name]).get(name) or database.monitors.afresh(name)
    entry.brief(monitor)
    structure, cases = entry.structure, [c for c in database.cases.live() if c.alarm.structure == name or c.darkens_all]
    silent = {
        node
        for node in (*structure.nodes, *monitor.heard_ns, *monitor.present.sensors)
        if now_ns - monitor.heard_ns.get(node, 0) > (structure.fresh_s + monitor.pause_s(node)) * SECOND_NS
    }
    outages = (c.alarm.finding.message.rstrip(".") for c in cases if c.alarm.cause == "link" and not c.alarm.cleared_ns)
    outage = "it is retired" if entry.stage is Life.RETIRED else next(outages, None)
    status = monitor.status(silent, {c.alarm.id for c in cases if c.is_dismissed}, now_ns, structure.fresh_s, outage)
    return StructureStatus(entry, with_cases(status, cases), cases, monitor.gateway, None, monitor.present.analysed_ns)
