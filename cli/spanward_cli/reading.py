"""Opening the recordings that a command was given."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path

from spanward.traces.options import ReadOptions
from spanward.traces.recording import Recording
from spanward_cli.terminal import print_notes, progress_bars


@dataclass
class Reading:
    options: ReadOptions
    bar: Callable[[str], Callable[[float], None]]
    opened: list[Recording] = field(default_factory=list)

    def open(self, paths: Sequence[Path], title: str = "Reading") -> Recording:
        self.opened.append(Recording(paths, self.options, self.bar(title)))
        return self.opened[-1]


@contextmanager
def reading(options: ReadOptions) -> Iterator[Reading]:
    """Shows progress meanwhile, and afterwards tells what was assumed or left out."""
    with progress_bars() as bar:
        session = Reading(options, bar)
        yield session
    print_notes(note for recording in session.opened for note in recording.notes)
