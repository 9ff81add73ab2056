"""A file as readers of traces, and of temperatures."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Protocol

import pyarrow.parquet as pq

from spanward.errors import InputError
from spanward.recordings import archive
from spanward.recordings.columns import NotARecording
from spanward.recordings.formats import parquet
from spanward.recordings.formats.choice import tables_in
from spanward.recordings.formats.source import Source
from spanward.recordings.options import ReadOptions
from spanward.recordings.table import TableReader
from spanward.recordings.thermometers import Thermometers
from spanward.recordings.trace import Trace


class Reader(Protocol):
    axes: dict[str, str]  # by node, as far as they are known before reading
    column_roles: dict[str, str]  # what each column is read as

    def start_ns(self) -> int: ...
    def traces(self) -> Iterator[Trace]: ...


def readers_of(
    source: Source, options: ReadOptions, thermometers: Thermometers, note: Callable[[str], None]
) -> list[Reader]:
    """A reader for each table of acceleration in the source. Tables that hold only temperature go to `thermometers`."""
    if source.head(4) == b"PAR1" and archive.VERSION_KEY in (parquet.schema_of(source).metadata or {}):
        return [ArchiveReader(source)]
    readers: list[Reader] = []
    refusals = []
    for table in (tables := tables_in(source, note)):
        try:
            readers.append(TableReader(table, options, note))
        except NotARecording as refusal:
            if not thermometers.add(table, options, note):
                refusals.append(refusal)
    if len(refusals) == len(tables):
        raise refusals[0]
    for unused in refusals:
        note(f"part of a file is left out: {unused}")
    return readers


@contextmanager
def naming_errors(name: str) -> Iterator[None]:
    """Turn whatever a broken file causes into one message that names the file."""
    try:
        yield
    except InputError as error:
        raise type(error)(f"{name}: {error}") from error
    except ImportError:
        raise
    except Exception as error:  # a dozen libraries each have their own errors, and one raises Exception itself
        reason = getattr(error, "strerror", None) or str(error) or type(error).__name__
        raise InputError(f"{name} cannot be read: {reason:.300}") from error


class ArchiveReader:
    def __init__(self, source: Source) -> None:
        self.axes: dict[str, str] = {}
        self.column_roles: dict[str, str] = {}
        self._source = source

    def start_ns(self) -> int:
        with self._source.open() as file:
            return int(
                pq.ParquetFile(file, page_checksum_verification=True).read(["start_ns"])["start_ns"].to_numpy().min()
            )

    def traces(self) -> Iterator[Trace]:
        with self._source.open() as file:
            table = archive.from_file(file.read())
        yield from archive.from_table(table.sort_by("start_ns"))
