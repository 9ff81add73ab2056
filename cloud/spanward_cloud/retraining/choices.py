"""What people decide about a structure's model, on the command line, in the console or in the config."""

import time

from spanward.detect.model import Model
from spanward.errors import InputError
from spanward.times import DAY_NS
from spanward_cloud.retraining import planning
from spanward_cloud.settings import Training
from spanward_cloud.store.models import ModelShelf
from spanward_cloud.store.record import Record
from spanward_cloud.store.registry import Version


def activate(record: Record, shelf: ModelShelf, structure: str, version: int | None, who: str, note: str) -> None:
    """With no `version`, roll back. One whose file does not load is refused, for no gateway would get it."""
    registry = record.registry
    with record.transaction():
        if version is None:
            registry.roll_back(structure, time.time_ns(), who, note)
        else:
            registry.promote(structure, version, time.time_ns(), who, note)
        shelf.require(registry.version(structure, registry.choice(structure).version or 0).model)


def adopt(record: Record, shelf: ModelShelf, structure: str, model: Model, who: str, note: str) -> None:
    """A model that a person made is a baseline of its own, and active at once."""
    shelf.keep(model)
    registry, provenance, now_ns = record.registry, model.description.provenance, time.time_ns()
    healthy, damaged = ([(p.start_ns, p.end_ns)] if p else [] for p in (provenance.healthy, provenance.damaged))
    with record.transaction():
        baseline = registry.start_baseline(structure, healthy[0][0], None, now_ns, who, "")
        settings: dict[str, object] = {"preset": provenance.preset}
        version = Version(
            model.id, baseline.id, "file", now_ns, settings, provenance.seed, healthy, damaged, provenance.held_out_mcc
        )
        registry.promote(structure, registry.add(structure, version).number, now_ns, who, note)


def start_baseline(
    record: Record, structure: str, from_ns: int, damaged_until_ns: int | None, settings: Training, who: str, note: str
) -> None:
    """The active model keeps watch until the new one is commissioned."""
    if not note.strip():
        raise InputError("add a note that says what has changed")
    if from_ns > time.time_ns() + 90 * DAY_NS or (damaged_until_ns or 0) > from_ns:
        raise InputError("a baseline starts after the repairs began, and at most 90 days from now")
    with record.transaction():
        baseline = record.registry.start_baseline(
            structure, from_ns, damaged_until_ns, time.time_ns(), who, note.strip()
        )
        # A gateway on a metered link would keep this raw data to itself.
        record.want(structure, from_ns, from_ns + round((settings.baseline_days + 2) * DAY_NS))
        if before := planning.before_works(baseline):
            record.want(structure, *before)
