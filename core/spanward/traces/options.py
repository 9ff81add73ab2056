"""What a user can tell the readers that a file does not say."""

from dataclasses import dataclass
from typing import Literal
from zoneinfo import ZoneInfo

from spanward.errors import InputError
from spanward.traces.columns import acceleration_unit_g
from spanward.traces.trace import MAX_RATE_HZ, MIN_RATE_HZ

DateOrder = Literal["dmy", "mdy"]


@dataclass(frozen=True)
class ReadOptions:
    rate_hz: float | None = None  # for files with no time column
    unit: str | None = None  # for columns that name none
    timezone: str | None = None  # for times that name none; otherwise they are UTC
    date_order: DateOrder | None = None  # for dates such as 01/02/2024

    def __post_init__(self) -> None:
        if self.rate_hz is not None and not MIN_RATE_HZ <= self.rate_hz <= MAX_RATE_HZ:
            raise InputError(f"--rate must be {MIN_RATE_HZ:g} to {MAX_RATE_HZ:g} Hz, not {self.rate_hz:g}")
        if self.unit is not None and acceleration_unit_g(self.unit) is None:
            raise InputError(f"--unit '{self.unit}' is not one of g, mg, ug, m/s2, cm/s2, mm/s2 or gal")
        if self.timezone is not None:
            try:
                ZoneInfo(self.timezone)
            except (KeyError, ValueError, OSError) as error:
                raise InputError(f"--timezone '{self.timezone}' is not a zone such as Europe/Rome") from error
