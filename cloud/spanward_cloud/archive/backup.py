"""Copying the cloud's folder while it runs. The database lists its files, and those never change.

The database's copy is finished last, so a backup that was cut short is either no backup or still the earlier one.
"""

import sqlite3
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path

from spanward.errors import InputError
from spanward.files import locked, replacing
from spanward_cloud.archive import copying
from spanward_cloud.archive.listing import checked, is_current, local_files, open_without_upgrade
from spanward_cloud.archive.parts import Damaged
from spanward_cloud.database.schema import NAME, require_database

_TRIES = 5
Progress = Callable[[float], None]


@dataclass
class Copied:
    paths: set[str] = field(default_factory=set)
    damaged: dict[str, str] = field(default_factory=dict)  # The files that were left out, each with the reason.

    @property
    def files(self) -> int:
        return len(self.paths) + 1


class _Moved(OSError):
    """The cloud has merged or moved a file since its database was copied."""


def back_up(folder: Path, target: Path, on_progress: Progress) -> Copied:
    """Copy the folder, or only what is new if `target` is an earlier backup."""
    require_database(folder)
    if target.resolve().is_relative_to(folder.resolve()):
        raise InputError(f"{target} is inside the cloud's own folder. Name a folder on another disk.")
    if (target / NAME).exists() and not _continues(folder, target):
        raise InputError(f"{target} holds a database that this cloud does not continue. Name an empty folder.")
    copied = Copied()
    for _ in range(_TRIES - 1):
        with suppress(_Moved):
            return _copy(folder, target, copied, on_progress)
    return _copy(folder, target, copied, on_progress)


def restore(source: Path, folder: Path, on_progress: Progress) -> Copied:
    if not (source / NAME).exists():
        raise InputError(f"{source} is not a finished backup: it has no {NAME}")
    if (folder / NAME).exists():
        raise InputError(f"{folder} already holds a database. Stop the cloud and move that folder away first.")
    return _copy(source, folder, Copied(), on_progress)


def _continues(folder: Path, earlier: Path) -> bool:
    """Whether `earlier` is a backup of this very cloud.

    A restored cloud gets a new identity, since it may write other files under the names that a later backup has.
    """
    with closing(open_without_upgrade(folder)) as live, closing(open_without_upgrade(earlier)) as copy:
        return (
            live.execute("SELECT id FROM identity").fetchone()
            == copy.execute("SELECT copy_of FROM identity").fetchone()
        )


def _copy(source: Path, target: Path, copied: Copied, on_progress: Progress) -> Copied:
    target.mkdir(0o700, parents=True, exist_ok=True)
    is_update = (target / NAME).exists()

    def copy_files(paths: list[str]) -> None:
        paths = [path for path in paths if not (path in copied.paths or (is_update and (target / path).exists()))]
        copied.damaged = {}
        for done, path in enumerate(paths):
            try:
                content = checked(str(source), path)
            except Damaged as error:
                copied.damaged[path] = error.why
                continue
            with replacing(target / path) as file:
                file.write(content)
            copied.paths.add(path)
            on_progress(done / len(paths))

    try:
        with locked(target), closing(open_without_upgrade(source)) as live:
            copy_files(local_files(live, source))  # Most go first, so that the cloud's writes are not held for long.
            with _database_copied(live, source, target) as copy:
                copy_files(local_files(copy, source))
                if copied.damaged.keys() - {*local_files(live, source)}:
                    raise _Moved(f"the files in {source} keep moving. Try again.")
                for key in source.glob("*.key"):
                    with replacing(target / key.name, secret=True) as file:
                        file.write(key.read_bytes())
                    copied.paths.add(key.name)
    except sqlite3.Error as error:
        raise InputError(
            f"{source / NAME} cannot be copied to {target}: {error}. Run `spanward verify` on both."
        ) from error
    return copied


@contextmanager
def _database_copied(live: sqlite3.Connection, source: Path, target: Path) -> Iterator[sqlite3.Connection]:
    """Yield the new copy, which counts once the block ends without error."""
    if (target / NAME).exists():
        with closing(open_without_upgrade(target)) as copy, copy:
            copy.execute("ATTACH ? AS live", (str(source / NAME),))
            if copying.has_same_tables(copy):
                copying.bring_up_to_date(copy, left_out=("identity", "orphans", "litter"))
                yield copy
                return
    unfinished = target / f".{NAME}.partial"
    unfinished.unlink(missing_ok=True)
    unfinished.touch(0o600)
    with closing(sqlite3.connect(unfinished)) as copy:
        live.backup(copy)
        if copy.execute("PRAGMA quick_check").fetchone() != ("ok",):
            raise InputError(f"{source / NAME} is damaged. `spanward verify --repair` saves what can be read.")
        with copy:
            copy.execute(f"DELETE FROM {'orphans' if is_current(copy) else 'litter'}")
            copy.execute("UPDATE identity SET copy_of = id, id = random()")
        yield copy
    unfinished.replace(target / NAME)
