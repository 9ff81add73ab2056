"""Time is an integer: nanoseconds since 1970 in UTC. These functions convert it, and read no clock."""

from datetime import UTC, datetime, timedelta, tzinfo

from spanward.errors import InputError

SECOND_NS = 1_000_000_000
HOUR_NS = 3600 * SECOND_NS
DATED_FROM_NS = 10 * 8766 * HOUR_NS  # earlier times count from the start of a recording, not from 1970
DAY_NS = 24 * HOUR_NS
FOREVER_NS = 2**63 - 1
Period = tuple[int, int]  # Its start and its end.
_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)


def to_datetime(time_ns: int) -> datetime:
    return _EPOCH + timedelta(microseconds=time_ns // 1000)


def from_datetime(moment: datetime) -> int:
    return (moment - _EPOCH) // timedelta(microseconds=1) * 1000


def from_iso(text: str, zone: tzinfo = UTC) -> int:
    """The time that an ISO 8601 text gives. It is taken to be in `zone`, unless the text names one."""
    try:
        moment = datetime.fromisoformat(text.strip().upper())
    except ValueError:
        raise InputError(f"'{text:.40}' is not a time such as 2025-06-01 or 2025-06-01T14:00+02:00") from None
    if not 1970 <= moment.year <= 2200:
        raise InputError(f"the year {moment.year} is outside 1970 to 2200")
    return from_datetime(moment.replace(tzinfo=moment.tzinfo or zone))


def iso(time_ns: int) -> str:
    return to_datetime(time_ns).isoformat(timespec="milliseconds").replace("+00:00", "Z")


def readable(time_ns: int) -> str:
    return f"{to_datetime(time_ns):%Y-%m-%d %H:%M:%S} UTC"


def readable_duration(seconds: float) -> str:
    for unit, size in (("days", 86400), ("h", 3600), ("min", 60)):
        if seconds >= 2 * size:
            return f"{round(seconds / size, 1):g} {unit}"
    return f"{round(seconds, 1):g} s"
