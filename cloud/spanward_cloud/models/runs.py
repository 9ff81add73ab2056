"""A training run, from its request to its entry in the registry. Only its last transaction can change the model."""

import logging
import time
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future
from contextlib import suppress
from dataclasses import dataclass

from spanward.errors import InputError
from spanward.files import locked
from spanward.indicators.spans import Geometry
from spanward.learning.candidates import Candidate
from spanward.model import model_file
from spanward.settings import Structure
from spanward.workers import Workers
from spanward_cloud.archive.damage import set_aside, sparing
from spanward_cloud.archive.parts import Damaged
from spanward_cloud.database.cases import SYSTEM
from spanward_cloud.database.database import Database
from spanward_cloud.database.registry import Version
from spanward_cloud.models import jobs, planning
from spanward_cloud.models.cache import ModelCache
from spanward_cloud.models.jobs import Job
from spanward_cloud.settings import Training

log = logging.getLogger(__name__)

_BY_COMMAND = "models"  # A command that trains holds the lock of this folder.


@dataclass(frozen=True)
class BegunRun:
    run: int
    job: Job
    active: int | None  # The version that was active when it began.


def begin(
    database: Database, models: ModelCache, structure: Structure, settings: Training, who: str, reason: str
) -> BegunRun | None:
    """Mark a run as under way, and plan its job. Returns None if that fails, and the run's outcome then says why."""
    registry = database.registry
    with database.transaction():
        run = registry.ask(structure.id, time.time_ns(), who, reason)
        registry.begin(run, database.intervals.present_ns(structure.id), planning.findings(database, structure.id))
    try:
        job = sparing(database, lambda: planning.job_for(database, models, structure.id, settings))
        job.geometry = Geometry(structure.spans_m, structure.positions_m)
        return BegunRun(run, job, registry.choice(structure.id).version)
    except (InputError, OSError) as error:
        with database.transaction():
            registry.end(run, f"Not trained: {error}", failed=isinstance(error, OSError))
        return None


def conclude(database: Database, models: ModelCache, begun: BegunRun, result: Callable[[], Candidate]) -> None:
    """Enter the candidate in the registry, and promote it unless there is an objection or a pinned version."""
    job, registry = begun.job, database.registry
    try:
        candidate = result()
        model = model_file.from_bytes(candidate.model)
        models.keep(model)
    except Exception as error:  # Whatever befell the worker, the active model stands.
        if isinstance(error, Damaged):
            set_aside(database, error.name)
        log.error("%s: training failed: %s", job.structure, error, exc_info=not isinstance(error, InputError))
        with database.transaction():
            registry.end(begun.run, f"Failed: {str(error) or type(error).__name__:.500}", failed=True)
        return
    with database.transaction():
        choice, objection = registry.choice(job.structure), candidate.objection
        if registry.baseline(job.structure).id != job.baseline or (job.active and choice.version != begun.active):
            objection = objection or "another model or baseline was chosen while it was trained"
        elif job.active and planning.is_under_alarm(database, job.structure):
            objection = objection or "an alarm is open, and nobody has found it false"
        version = Version(
            model.id,
            job.baseline,
            "retrained" if job.active else "commissioned",
            time.time_ns(),
            candidate.settings,
            model.description.provenance.seed,
            candidate.healthy_ns,
            candidate.damaged_ns,
            model.description.provenance.held_out_mcc,
            candidate.tested_ns,
            candidate.scores,
            candidate.rival,
            objection,
        )
        number = registry.add(job.structure, version).number
        if objection:
            outcome = f"Version {number} is rejected: {objection}"
        elif choice.pinned:
            outcome = f"Version {number} passed, but version {choice.version} is pinned"
        else:
            registry.promote(job.structure, number, time.time_ns(), SYSTEM)
            outcome = f"Version {number} is active"
        registry.end(begun.run, outcome)
    log.info("%s: %s", job.structure, outcome)


def train_now(
    database: Database, models: ModelCache, structures: Iterable[Structure], settings: Training, pool: Workers, who: str
) -> Iterator[str]:
    """Train the structures, due or not. Yields each one that was trained, as its run ends."""
    begun_runs: list[BegunRun] = []

    def submissions() -> Iterator[tuple[BegunRun, tuple[Job]]]:
        for structure in structures:
            if begun := begin(database, models, structure, settings, who, "a request"):
                begun_runs.append(begun)
                yield begun, (begun.job,)

    future: Future[Candidate]
    with locked(database.folder / _BY_COMMAND, shared=True):
        try:
            for begun, future in pool.as_completed(jobs.run, submissions()):
                conclude(database, models, begun, future.result)
                yield begun.job.structure
        finally:
            with database.transaction():
                for begun in begun_runs:
                    database.registry.interrupt(begun.run)


def end_if_abandoned(database: Database, run: int) -> None:
    """End a run that is not the daemon's, unless a command is still training."""
    with suppress(InputError), locked(database.folder / _BY_COMMAND), database.transaction():
        database.registry.interrupt(run)
