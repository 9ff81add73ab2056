"""The parts in which raw data is stored: packs that still wait in the database, and files."""

import errno
from collections.abc import Iterator
from contextlib import contextmanager
from sqlite3 import Row
from typing import NamedTuple

import pyarrow as pa

from spanward.errors import InputError
from spanward.recordings import archive
from spanward.wire.frames import Frame
from spanward.wire.packs import unpack
from spanward_cloud.archive import locations
from spanward_cloud.database.database import Database

SOUND = "path NOT IN (SELECT path FROM damaged_files)"  # A condition on the table `archive`.


class Damaged(InputError):
    """A part cannot be read. `damage.py` sets it aside."""

    def __init__(self, name: str | int, why: str) -> None:
        super().__init__(name, why)
        self.name, self.why = name, why

    def __str__(self) -> str:
        return f"{title_of(self.name)} cannot be read: {self.why}"


def title_of(name: str | int) -> str:
    return f"waiting pack {name}" if isinstance(name, int) else name


class Part(NamedTuple):
    start_ns: int
    end_ns: int
    location: str  # It is empty for a pack.
    name: str | int  # A file's path, or a pack's id.
    content: bytes | None  # None means that it is to be read from its location.

    @classmethod
    def of_file(cls, database: Database, file: Row) -> Part:
        return cls(file["start_ns"], file["end_ns"], database.location(file["bucket"]), file["path"], None)

    @classmethod
    def of_pack(cls, pack: Row) -> Part:
        return cls(pack["start_ns"], pack["end_ns"], "", pack["id"], pack["body"])

    def frames(self) -> list[Frame]:
        with self._blaming():
            return unpack(self.content if isinstance(self.content, bytes) else b"")

    def table(self) -> pa.Table:
        with self._blaming():
            return archive.from_file(self._read())

    def checked(self) -> bytes:
        """The content of a file, once that has passed its checksum or, having none, has been read whole."""
        with self._blaming():
            if not archive.is_sealed(content := self._read()):
                archive.from_file(content)
            return content

    def _read(self) -> bytes:
        return self.content or locations.read(self.location, str(self.name))

    @contextmanager
    def _blaming(self) -> Iterator[None]:
        """Other errors, such as a bucket's outage, say nothing about the part."""
        try:
            yield
        except InputError as error:
            raise Damaged(self.name, str(error)) from error
        except FileNotFoundError as error:
            raise Damaged(self.name, "it is missing") from error
        except OSError as error:
            if error.errno != errno.EIO or locations.is_remote(self.location):
                raise
            raise Damaged(self.name, "the disk cannot read it") from error
