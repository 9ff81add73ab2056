"""The files that a cloud's folder or a backup lists, whichever release made it."""

import sqlite3
from pathlib import Path

from spanward.errors import InputError
from spanward.model import model_file
from spanward.sqlite import version_of
from spanward.wire.compression import decompress
from spanward_cloud.archive.parts import Damaged, Part
from spanward_cloud.database.day_files import LARGEST_BYTES
from spanward_cloud.database.schema import NAME, VERSION


def open_without_upgrade(folder: Path) -> sqlite3.Connection:
    """Open a database without upgrading it. A backup must stay usable by the release that made it."""
    try:
        version_of(connection := sqlite3.connect(folder / NAME, timeout=30), folder / NAME, VERSION)
    except sqlite3.DatabaseError as error:
        connection.close()
        raise InputError(f"{folder / NAME} cannot be opened: {error}") from error
    return connection


def is_current(connection: sqlite3.Connection) -> bool:
    return bool(connection.execute("PRAGMA user_version").fetchone()[0] == VERSION)


def local_files(connection: sqlite3.Connection, folder: Path) -> list[str]:
    """The paths of the archive's files that are not in a bucket, of the day files, and of the models. None changes."""
    query = "SELECT path FROM archive WHERE bucket IS NULL" + " UNION ALL SELECT path FROM day_files" * is_current(
        connection
    )
    models = [f"models/{file.name}" for file in folder.glob("models/*.safetensors")]
    return [path for (path,) in connection.execute(query)] + models


def checked(location: str, path: str) -> bytes:
    """The content of a listed file. Raises `Damaged` if it fails its checksum."""
    if path.endswith(".parquet"):
        return Part(0, 0, location, path, None).checked()
    try:
        content = (Path(location) / path).read_bytes()
        if not path.startswith("models/"):
            decompress(content, LARGEST_BYTES)
        elif model_file.from_bytes(content).id != Path(path).stem:
            raise InputError("its content is not that of its name")
    except FileNotFoundError as error:
        raise Damaged(path, "it is missing") from error
    except InputError as error:
        raise Damaged(path, str(error)) from error
    return content
