"""The daemon's steps that look after the archive and the disk."""

import math
import shutil
import time

from spanward.times import DAY_NS, HOUR_NS, SECOND_NS
from spanward_cloud.archive import parquet_files, upkeep
from spanward_cloud.database.database import Database
from spanward_cloud.settings import Archive
from spanward_cloud.status.snapshot import StatusSnapshot

_ROLL_S = 600.0
_UPKEEP_S = 600.0
_TREND_NS = 7 * DAY_NS
_AT_HAND_NS = 31 * DAY_NS
_LEAST_FREE_BYTES = 1 << 30


class ArchiveRoller:
    """Moves waiting frames to the archive, when there are enough for a good file or ten minutes have passed."""

    def __init__(self) -> None:
        self._due_s = time.monotonic() + _ROLL_S

    def step(self, database: Database) -> bool:
        if time.monotonic() < self._due_s and parquet_files.waiting_samples(database) < parquet_files.SAMPLES_PER_ROLL:
            return False
        rolled = parquet_files.roll(database)
        self._due_s = time.monotonic() + _ROLL_S
        return rolled > 0


class ArchiveUpkeep:
    """Uploads, merges and expires files. It runs apart from the roller, which a bucket's outage must not hold up."""

    def __init__(self, settings: Archive) -> None:
        self._settings = settings
        self._due_s = -math.inf

    def step(self, database: Database) -> bool:
        bucket, keep_days, now_ns = self._settings.bucket_url, self._settings.keep_days, time.time_ns()
        if bucket and upkeep.upload(database, bucket):
            return True
        if time.monotonic() < self._due_s:
            return False
        upkeep.sweep(database)
        busy = upkeep.merge(database, now_ns) or bool(keep_days and upkeep.expire(database, keep_days, now_ns))
        self._due_s = time.monotonic() + _UPKEEP_S * (not busy)
        return busy


class ResultsUpkeep:
    """Once a day, it moves the results that are over a month old to day files, and lets the oldest of those expire."""

    def __init__(self, settings: Archive) -> None:
        self._keep_days = settings.keep_results_days
        self._due_s = -math.inf
        self._waiting: list[str] = []

    def step(self, database: Database, now_ns: int | None = None) -> bool:
        if not self._waiting and time.monotonic() >= self._due_s:
            self._waiting, self._due_s = database.structures(), time.monotonic() + DAY_NS / SECOND_NS
        if not self._waiting:
            return False
        structure, now_ns = self._waiting[-1], now_ns or time.time_ns()
        # The month counts back from the structure's own present, since its monitor rests on the last days of that.
        before_ns = min(database.intervals.present_ns(structure), now_ns) - _AT_HAND_NS
        if (day_ns := database.day_files.oldest_day(structure)) is not None and day_ns + DAY_NS <= before_ns:
            database.figures.by_day(structure, day_ns - 1, day_ns + DAY_NS - 1)  # Those outlive the file.
            database.day_files.file_away(structure, day_ns)
            return True
        if self._keep_days:
            database.day_files.expire(
                structure, now_ns - round(self._keep_days * DAY_NS), database.wanted(structure, -1)
            )
        self._waiting.pop()
        return True


class DiskWatch:
    """Keeps the status snapshot's disk warning up to date. It lifts only at 1.5 times `warn_days` of room."""

    def __init__(self, settings: Archive, snapshot: StatusSnapshot) -> None:
        self._warn_days = settings.warn_days
        self._snapshot = snapshot
        self._due_s = -math.inf

    def step(self, database: Database) -> bool:
        if time.monotonic() >= self._due_s:
            free_bytes, was_warned = shutil.disk_usage(database.folder).free, self._snapshot.disk is not None
            self._snapshot.disk = disk_warning(
                database, free_bytes, self._warn_days * (1.5 if was_warned else 1), time.time_ns()
            )
            self._due_s = time.monotonic() + _UPKEEP_S
        return False


def disk_warning(database: Database, free_bytes: int, warn_days: float, now_ns: int) -> str | None:
    """A warning, if the disk will soon be full. It goes by a week of free space, so other users of the disk count."""
    readings = database.free_space(now_ns - _TREND_NS)
    if free_bytes >= _LEAST_FREE_BYTES and (not readings or now_ns - readings[-1][0] >= HOUR_NS):
        with database.transaction():
            database.note_free_space(now_ns, free_bytes, now_ns - _TREND_NS)
    # Growth is measured from the roomiest moment, so that a clean-up does not hide the growth since.
    since_ns, most_bytes = max(readings, key=lambda reading: reading[1], default=(now_ns, free_bytes))
    bytes_per_day = (most_bytes - free_bytes) * DAY_NS / (now_ns - since_ns) if now_ns - since_ns >= DAY_NS else 0
    remedy = "Add room, or set keep_days or a bucket in [cloud.archive]."
    if free_bytes < _LEAST_FREE_BYTES:
        return f"The cloud's disk has under 1 GB free. {remedy}"
    if free_bytes < bytes_per_day * warn_days:
        return f"The cloud's disk will be full in about {free_bytes / bytes_per_day:.0f} days. {remedy}"
    return None
