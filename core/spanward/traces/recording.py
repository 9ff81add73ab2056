"""Files and folders as one history."""

import heapq
import re
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path

from msgspec.structs import replace

from spanward.errors import InputError
from spanward.times import DATED_FROM_NS, SECOND_NS, readable
from spanward.traces.columns import NotARecording
from spanward.traces.options import ReadOptions
from spanward.traces.sources import SUFFIXES, ArchiveReader, Reader, blaming, is_hidden, sources
from spanward.traces.trace import Trace

_OVERLAP_NS = 10 * SECOND_NS


class Recording:
    """Iterate to read its traces, oldest first, in bounded memory. `notes` gathers what was assumed or left out.

    Files without dates follow each other in the order of their names.
    """

    def __init__(
        self,
        paths: Iterable[Path | str],
        options: ReadOptions | None = None,
        on_progress: Callable[[float], None] = lambda share: None,
    ) -> None:
        self.notes: list[str] = []
        self._on_progress = on_progress
        self._files: list[tuple[int, str, Reader]] = []
        self._paths = [Path(path) for path in paths]
        refusals: list[NotARecording] = []
        for given in self._paths:
            before = len(self._files)
            refused = [r for path in _files_under(given) for r in self._add(path, options or ReadOptions())]
            if len(self._files) == before:
                raise refused[0] if refused else InputError(f"{given} holds no CSV or Parquet file")
            refusals += refused
        for refusal in refusals:
            self._note(f"skipped {refusal}")

    def _add(self, path: Path, options: ReadOptions) -> Iterator[NotARecording]:
        try:
            found = sources(path)
        except NotARecording as refusal:
            found = []
            yield refusal
        for source in found:
            try:
                with blaming(source.name):
                    reader = source.reader(options, self._note)
                    self._files.append((reader.start_ns(), source.name, reader))
            except NotARecording as refusal:
                yield refusal

    def _note(self, note: str) -> None:
        if note not in self.notes and len(self.notes) < 50:
            self.notes.append(note)

    def __iter__(self) -> Iterator[Trace]:
        undated = [file for file in self._files if file[0] < DATED_FROM_NS]
        dated = sorted((file for file in self._files if file[0] >= DATED_FROM_NS), key=lambda file: file[0])
        if undated:
            self._note("some times carry no date, so they are shown as from 1970-01-01")
        self._finished = 0
        empty = True
        for traces in (self._in_turn(undated), self._merged(dated)):
            for trace in traces:
                empty = False
                yield trace
        if empty:
            raise InputError(f"{', '.join(map(str, self._paths))} holds no samples")

    def _read(self, name: str, reader: Reader) -> Iterator[Trace]:
        with blaming(name):
            yield from reader.traces()
        self._finished += 1
        self._on_progress(self._finished / len(self._files))

    def _in_turn(self, files: list[tuple[int, str, Reader]]) -> Iterator[Trace]:
        """Files of the same nodes follow each other; files of other nodes run beside them."""
        series: dict[tuple[str, ...], list[tuple[int, str, Reader]]] = {}
        for file in files:
            series.setdefault(file[2].nodes, []).append(file)

        def chained(chain: list[tuple[int, str, Reader]]) -> Iterator[Trace]:
            end_ns = 0
            for start_ns, name, reader in chain:
                delay_ns = max(0, end_ns - start_ns)
                for trace in self._read(name, reader):
                    end_ns = max(end_ns, trace.end_ns + delay_ns)
                    yield replace(trace, start_ns=trace.start_ns + delay_ns)

        return heapq.merge(*map(chained, series.values()), key=lambda trace: trace.start_ns)

    def _merged(self, files: list[tuple[int, str, Reader]]) -> Iterator[Trace]:
        """A file is opened when its time comes, so thousands need no more memory than those that overlap."""
        streams = [self._read(name, reader) for _, name, reader in files]
        heap: list[tuple[int, int, Trace | None]] = [(file[0], number, None) for number, file in enumerate(files)]
        latest: dict[tuple[str, str], tuple[int, Trace]] = {}
        while heap:
            _, number, trace = heapq.heappop(heap)
            if following := next(streams[number], None):
                heapq.heappush(heap, (following.start_ns, number, following))
            if trace is None:
                continue
            other, previous = latest.get((trace.node, trace.axes), (number, None))
            if previous and other != number:
                overlap_ns = min(previous.end_ns, trace.end_ns) - max(previous.start_ns, trace.start_ns)
                if overlap_ns > _OVERLAP_NS and not isinstance(files[number][2], ArchiveReader):
                    raise InputError(
                        f"{files[other][1]} and {files[number][1]} both hold node {trace.node} at "
                        f"{readable(trace.start_ns)}. Give one structure at a time, and each recording once."
                    )
                if abs(trace.start_ns - previous.end_ns) < SECOND_NS / trace.rate_hz / 2:
                    trace = replace(trace, after_gap=False)  # a logger that starts a new file misses nothing
            latest[trace.node, trace.axes] = number, trace
            yield trace


def _files_under(path: Path) -> list[Path]:
    if not path.exists():
        raise InputError(f"{path} does not exist")
    if not path.is_dir():
        return [path]
    found = [
        file
        for file in path.rglob("*")
        if file.suffix.lower() in SUFFIXES and file.is_file() and not is_hidden(file.relative_to(path))
    ]
    return sorted(found, key=lambda file: re.sub(r"\d+", lambda digits: digits[0].zfill(20), str(file)))
