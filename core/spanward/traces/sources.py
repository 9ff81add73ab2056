"""One file, or one member of a zip, opened as a source of traces."""

import gzip
import zipfile
import zlib
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import IO, Protocol, cast

import pyarrow as pa
import pyarrow.parquet as pq

from spanward.errors import InputError
from spanward.traces import archive
from spanward.traces.columns import NotARecording
from spanward.traces.delimited import DelimitedTable
from spanward.traces.options import ReadOptions
from spanward.traces.table import TableReader
from spanward.traces.trace import Trace

SUFFIXES = {".csv", ".tsv", ".txt", ".parquet", ".pq", ".zip", ".gz"}
RANGE_KEY = b"range_g"


class Reader(Protocol):
    nodes: tuple[str, ...]

    def start_ns(self) -> int: ...
    def traces(self) -> Iterator[Trace]: ...


@dataclass(frozen=True)
class Source:
    name: str
    open: Callable[[], IO[bytes]]

    def reader(self, options: ReadOptions, note: Callable[[str], None]) -> Reader:
        """The content decides the format: names mislead."""
        with self.open() as file:
            magic = file.read(4)
            if magic == b"PAR1":
                schema = pq.read_schema(file)
        if not magic:
            raise NotARecording("the file is empty")
        if magic != b"PAR1":
            return TableReader(DelimitedTable(self.open, note), options, note)
        if archive.VERSION_KEY in (schema.metadata or {}):
            return ArchiveReader(self)
        return TableReader(_ParquetTable(self, schema), options, note)


@contextmanager
def blaming(name: str) -> Iterator[None]:
    """Turn whatever a broken file causes into one message that names the file."""
    try:
        yield
    except InputError as error:
        raise type(error)(f"{name}: {error}") from error
    except (OSError, EOFError, UnicodeError, zlib.error, zipfile.BadZipFile, pa.ArrowException) as error:
        raise InputError(f"{name} cannot be read: {getattr(error, 'strerror', None) or error}") from error


def sources(path: Path) -> list[Source]:
    with blaming(str(path)):
        with path.open("rb") as file:
            magic = file.read(4)
        if magic[:2] == b"\x1f\x8b":
            return [Source(str(path), lambda: cast(IO[bytes], gzip.open(path)))]
        if magic != b"PK\3\4":
            return [Source(str(path), lambda: path.open("rb"))]
        with zipfile.ZipFile(path) as zipped:
            members = [m for m in zipped.infolist() if not m.is_dir() and not is_hidden(Path(m.filename))]
        if any(member.filename == "[Content_Types].xml" for member in members):
            raise NotARecording("an Office document. Save it as CSV.")
        if any(m.flag_bits & 1 or m.compress_type not in (0, 8, 12, 14) for m in members):
            raise InputError("the zip is encrypted, or packed by an unusual method. Unpack it first.")
        return [
            Source(f"{path}/{member.filename}" if len(members) > 1 else str(path), partial(_unzip, path, member))
            for member in members
        ]


def is_hidden(path: Path) -> bool:
    return any(part.startswith((".", "__MACOSX")) for part in path.parts)


def _unzip(path: Path, member: zipfile.ZipInfo) -> IO[bytes]:
    with zipfile.ZipFile(path) as zipped:
        return zipped.open(member)


class _ParquetTable:
    def __init__(self, source: Source, schema: pa.Schema) -> None:
        self._source = source
        self.titles: list[str] = schema.names
        self.ranges_g = {
            index: float(field.metadata[RANGE_KEY])
            for index, field in enumerate(schema)
            if RANGE_KEY in (field.metadata or {})
        }

    def batches(self, columns: Sequence[int]) -> Iterator[pa.RecordBatch]:
        names = [self.titles[index] for index in columns]
        with self._source.open() as file:
            for batch in pq.ParquetFile(file, pre_buffer=False).iter_batches(60_000, columns=names):
                yield batch.select(names)


class ArchiveReader:
    def __init__(self, source: Source) -> None:
        self.nodes: tuple[str, ...] = ()
        self._source = source

    def start_ns(self) -> int:
        with self._source.open() as file:
            return int(pq.ParquetFile(file).read(["start_ns"])["start_ns"].to_numpy().min())

    def traces(self) -> Iterator[Trace]:
        with self._source.open() as file:
            table = pq.ParquetFile(file).read()
        yield from archive.from_table(table.sort_by("start_ns"))
