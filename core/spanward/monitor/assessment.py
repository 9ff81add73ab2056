"""What the indicators said after one interval."""

from collections.abc import Iterator, Mapping
from typing import NamedTuple

from spanward.indicators import INDICATORS
from spanward.indicators.history import Observation

WATCH_FROM = 0.75
TOO_FEW = "too few records so far"


class Indication(NamedTuple):
    """One indicator's part. Evidence is in units of the limit, so 1 is an alarm."""

    evidence: float | None  # That of its strongest series. None means that it cannot say.
    by_series: Mapping[str, float]
    observation: Observation | None  # What this interval added to its history.

    @property
    def values(self) -> Mapping[str, float]:
        return self.observation.values if self.observation else {}


SILENCE = Indication(None, {}, None)


class Assessment(NamedTuple):
    time_ns: int = 0
    doubt: str | None = TOO_FEW  # Why the structural indicators can give no verdict, if that is so.
    indications: Mapping[str, Indication] = {}  # By the name of the indicator.
    warning: str | None = None  # Something that is worth watching, but raises no alarm.
    deck_c: float | None = None

    def of(self, indicator: str) -> Indication:
        return self.indications.get(indicator, SILENCE)

    def evidence_of(self, indicator: str) -> float | None:
        """The evidence to show. Under a doubt, structural evidence is only left over from earlier intervals."""
        return None if self.doubt and is_structural(indicator) else self.of(indicator).evidence

    @property
    def evidence(self) -> float:
        """The highest evidence for a structural alarm."""
        return max([0.0, *(self.of(name).evidence or 0.0 for name in INDICATORS if is_structural(name))])

    @property
    def has_judged(self) -> bool:
        """Whether this very interval added to a verdict on the structure."""
        return not self.doubt and any(is_structural(name) and i.observation for name, i in self.indications.items())

    @property
    def is_calm(self) -> bool:
        """Whether it gives no cause for watch."""
        return self.evidence < WATCH_FROM and not self.warning

    def series(self) -> Iterator[tuple[str, str, float | None, float | None]]:
        """For each series of each indicator: their names, its value in this interval, and its evidence to show."""
        for name, indication in self.indications.items():
            by_series = {} if self.evidence_of(name) is None else indication.by_series
            for series in {**indication.values, **by_series}:
                value, evidence = indication.values.get(series), by_series.get(series)
                yield name, series, None if value is None else float(value), evidence

    def for_charts(self) -> Assessment:
        """A smaller copy, with only each indicator's evidence and values."""
        indications = {
            name: Indication(evidence, {}, observation and observation._replace(details={}))
            for name, (evidence, _, observation) in self.indications.items()
        }
        return self._replace(indications=indications)


def is_structural(indicator: str) -> bool:
    return indicator not in INDICATORS or INDICATORS[indicator].kind == "structural"
