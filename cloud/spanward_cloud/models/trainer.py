"""The daemon's step that starts the training runs that are due, and collects their results.

A run waits, is under way, and ends. The registry keeps that state, so a run that a stop cut short waits again.
- Each step first concludes the runs that have finished. New runs start only when none of its own is left, and at most
  one for each worker. The workers exist only while there is work.
- A run that a person has requested always starts. Otherwise `planning` says whether one is due.
- Planning is costly, so it is asked again only when the structure has a new interval, choice or alarm state. One that
  is not yet commissioned is also asked at a slow pace, since its raw data may come after its results.
"""

import logging
import math
import time
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future
from contextlib import ExitStack

from spanward.learning.candidates import Candidate
from spanward.settings import Structure
from spanward.workers import Workers, workers
from spanward_cloud.database.cases import SYSTEM
from spanward_cloud.database.database import Database
from spanward_cloud.models import jobs, planning, runs
from spanward_cloud.models.cache import ModelCache
from spanward_cloud.settings import Training

log = logging.getLogger(__name__)

_CHECK_S = 2.0
_RECHECK_S = 10.0  # For a structure of which nothing has changed, but whose raw data may have come.


class Trainer:
    def __init__(
        self,
        settings: Training,
        models: ModelCache,
        structures: Callable[[], Iterable[Structure]],
        problems: dict[str, str],
    ) -> None:
        self._settings = settings
        self._models = models
        self._structures = structures
        self._problems = problems
        self._stack = ExitStack()
        self._pool: Workers | None = None  # It exists only while there is work: a process with torch is large.
        self._running: dict[Future[Candidate], runs.BegunRun] = {}
        self._planned: dict[str, tuple[float, object]] = {}  # By structure, when planning was asked, and on what.
        self._checked_s = -math.inf

    def close(self) -> None:
        self._pool = None
        self._stack.close()

    def step(self, database: Database) -> bool:
        for future in [future for future in self._running if future.done()]:
            runs.conclude(database, self._models, self._running[future], future.result)
            del self._running[future]
        if self._pool and not self._running:
            self.close()
        if time.monotonic() >= self._checked_s + _CHECK_S and not self._running:
            self._checked_s = time.monotonic()
            for structure, reason in self._due(database):
                self._pool = self._pool or self._stack.enter_context(workers(self._settings.cluster, 1))
                log.info("%s: training, for %s", structure.id, reason)
                if begun := runs.begin(database, self._models, structure, self._settings, SYSTEM, reason):
                    self._running[self._pool.submit(jobs.run, begun.job)] = begun
                if len(self._running) >= self._pool.count:
                    break
        return False

    def _due(self, database: Database) -> Iterator[tuple[Structure, str]]:
        """The structures to train now, each with the reason. It also notes each failed run as a problem."""
        now_s, cases = time.monotonic(), database.cases.live()
        for configured in self._structures():
            structure = configured.id
            last_run = next(iter(database.registry.runs(structure, 1)), None)
            if last_run and last_run.failed:
                self._problems[f"Training of {structure}"] = f"{last_run.outcome}. It is tried again in a day."
            else:
                self._problems.pop(f"Training of {structure}", None)
            if last_run and last_run.until_ns is None:
                yield configured, last_run.reason
            elif last_run and last_run.under_way:
                runs.end_if_abandoned(database, last_run.id)
            else:
                structure_cases = [case for case in cases if case.alarm.structure == structure]
                inputs = database.intervals.present_ns(structure), database.registry.choice(structure), structure_cases
                planned_s, planned_inputs = self._planned.get(structure, (-math.inf, None))
                if inputs != planned_inputs or (
                    now_s - planned_s >= _RECHECK_S and not database.registry.is_commissioned(structure)
                ):
                    self._planned[structure] = now_s, inputs
                    if reason := planning.reason_to_train(database, self._models, structure, self._settings):
                        yield configured, reason
