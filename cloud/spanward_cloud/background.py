"""The cloud's background threads. Each follows the database at its own pace, so none can hold up ingest."""

import logging
import threading
from collections.abc import Callable, Iterator, Mapping
from contextlib import closing, contextmanager
from pathlib import Path

from spanward_cloud.database.database import Database

log = logging.getLogger(__name__)

Step = Callable[[Database], bool]  # A step does some work, and returns whether there may be more.

_IDLE_S = 0.25
_LONGEST_RETRY_S = 30.0


class Outage(OSError):
    """A service cannot take our data at present."""


def unhurried(step: Step) -> Step:
    """The step, with a rest after each piece of its work, so that a long job leaves room for the others."""

    def rested(database: Database) -> bool:
        step(database)
        return False

    return rested


@contextmanager
def in_background(
    steps: Mapping[str, Step], folder: Path, problems: dict[str, str], on_error: Callable[[Exception], None]
) -> Iterator[None]:
    """Repeat each step in a thread of its own while the block runs. `problems` shows which are failing, and why."""
    stop = threading.Event()

    def repeat(name: str) -> None:
        retry_s = 0.5
        with closing(Database(folder)) as database:
            while not stop.is_set():
                try:
                    busy = steps[name](database)
                except Exception as error:  # A thread that died would fail in silence.
                    on_error(error)
                    if problems.get(name) != str(error):
                        log.warning("%s: %s; retrying", name, error, exc_info=not isinstance(error, Outage))
                    problems[name] = str(error)
                    stop.wait(retry_s)
                    retry_s = min(2 * retry_s, _LONGEST_RETRY_S)
                    continue
                if problems.pop(name, None) is not None:
                    log.info("%s: working again", name)
                retry_s = 0.5
                stop.wait(0 if busy else _IDLE_S)

    threads = [threading.Thread(target=repeat, args=(name,), name=name) for name in steps]
    for thread in threads:
        thread.start()
    try:
        yield
    finally:
        stop.set()
        for thread in threads:
            thread.join()
