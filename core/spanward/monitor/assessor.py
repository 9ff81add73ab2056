"""Running the indicators over a structure's intervals. The cloud, replay, commissioning and retraining all use this.

For each interval:

1. `vet` leaves out bad thermometers, and the sensor faults that a change of the structure explains.
2. The deck's temperature is brought up to date.
3. Each indicator extracts an observation, which joins its history. Each then weighs its history.
4. A *doubt* rules out green: weather that was not learned, no healthy sensor, or one indicator's veto.
5. For each kind of alarm, evidence of 1 gives a finding, whatever the doubt. It ends only when the series that was
   blamed is seen again with little evidence, so an alarm never clears because what raised it can no longer be seen.
"""

from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence
from typing import Any, NamedTuple

from msgspec.structs import replace

from spanward.indicators import INDICATORS, Indicator, known_frequencies
from spanward.indicators.baseline import Baseline
from spanward.indicators.environment import ThermalState, Weather, air_readings, air_temperature_c
from spanward.indicators.history import History, Observation
from spanward.indicators.indicator import HAS_A_SAY_FROM, Evidence, IntervalContext, Veto
from spanward.model import Model
from spanward.monitor.acquittal import acquitted
from spanward.monitor.alarms import Finding, Kind
from spanward.monitor.assessment import TOO_FEW, WATCH_FROM, Assessment, Indication, is_structural
from spanward.monitor.scores import ScoreBuffer
from spanward.monitor.state import AssessorState, Blame, Past, ThermometerState
from spanward.monitor.thermometers import check_thermometers
from spanward.times import readable
from spanward.wire.messages import IntervalResult, Verdict, WindowResult


class _Rule(NamedTuple):
    headline: str
    blamed_below: float  # The alarm clears when the blamed series has less evidence than this,
    all_below: float  # and every series of its kind less than this.


_RULES: dict[Kind, _Rule] = {
    "structural": _Rule("The structure has changed since about {since}: inspect it, first {place}.", 0.4, WATCH_FROM),
    "tilt": _Rule("The deck leans: inspect its supports.", 0.5, 0.5),
}

Findings = dict[Kind, Finding | None]  # None ends a finding. A kind that is not listed stays as it was.


class Assessor:
    """Its evidence is measured from one baseline. Under another it must start `afresh`."""

    def __init__(self, thermal: ThermalState | None = None) -> None:
        self.assessment = Assessment()
        self._number: int | None = None
        self._thermal = thermal
        self.thermometers = ThermometerState()
        self._scores: dict[str, ScoreBuffer] = {}
        self._histories: dict[str, History] = {}
        self._blames: dict[str, Blame] = {}

    def afresh(self) -> Assessor:
        """An assessor with no evidence, whose open findings stay until they are refuted."""
        assessor = Assessor()
        assessor._blames = {kind: replace(blame, indicator=None, series=None) for kind, blame in self._blames.items()}
        return assessor

    @classmethod
    def blaming(cls, findings: Iterable[Finding]) -> Assessor:
        """An assessor with no evidence, that takes over these open findings."""
        assessor = cls()
        assessor._blames = {found.kind: Blame(found.since_ns, None, None) for found in findings if found.kind in _RULES}
        return assessor

    def state(self) -> AssessorState:
        return AssessorState(
            thermal=self._thermal,
            thermometers=self.thermometers,
            scores={node: buffer.state() for node, buffer in self._scores.items()},
            blames=dict(self._blames),
            history_from={name: int(history.numbers[0]) for name, history in self._histories.items() if history},
            number=self._number,
            time_ns=self.assessment.time_ns,
            doubt=self.assessment.doubt,
            warning=self.assessment.warning,
        )

    @classmethod
    def restored(cls, state: AssessorState, past: Past, late: bool) -> Assessor:
        assessor = cls(thermal=ThermalState(*state.thermal) if state.thermal else None)
        assessor._number, assessor.thermometers, assessor._blames = state.number, state.thermometers, dict(state.blames)
        for node, scores in state.scores.items():
            if model := past.model(scores.model):
                assessor._scores[node] = ScoreBuffer.restored(scores, model)
        if state.number is None:
            return assessor
        observations: dict[str, list[Observation]] = {name: [] for name in state.history_from}
        latest = {}
        for number, name, indication in past.indications(late, min([state.number, *state.history_from.values()])):
            if indication.observation and name in observations and number >= state.history_from[name]:
                observations[name].append(indication.observation)
            if number == state.number:
                latest[name] = indication
        assessor._histories = {name: History().extended(rows) for name, rows in observations.items()}
        deck_c = Weather.of(assessor._thermal).deck_c
        assessor.assessment = Assessment(state.time_ns, state.doubt, latest, state.warning, deck_c)
        return assessor

    def hold(self, window: WindowResult, verdict: Verdict, model: Model, next_number: int) -> None:
        """Keep a window's score for its interval. `model` gave the verdict."""
        node = window.node
        if node not in self._scores or self._scores[node].model.id != model.id:
            self._scores[node] = ScoreBuffer(model, next_number)
        self._scores[node].hold(window, verdict)

    def vet(self, interval: IntervalResult, baseline: Baseline) -> IntervalResult:
        """The interval as it is to be assessed. It renews `thermometers`."""
        environment = baseline.environment
        self.thermometers, interval = check_thermometers(
            self.thermometers, interval, baseline, lambda: known_frequencies(baseline).deck_c(interval, environment)
        )
        thermal = environment.follow(self._thermal, interval.end_ns, air_temperature_c(interval))
        return acquitted(interval, baseline, Weather.of(thermal))

    def assess(
        self, number: int, interval: IntervalResult, baseline: Baseline, left_out: Collection[str] = ()
    ) -> Findings:
        """Renew `assessment`. The nodes that are `left_out` are under a sensor alarm."""
        self._thermal = baseline.environment.follow(self._thermal, interval.end_ns, air_temperature_c(interval))
        windows = {node: buffer.take(interval) for node, buffer in self._scores.items()}
        context = IntervalContext(number, interval, baseline, Weather.of(self._thermal), left_out, windows)
        indicators = [indicator for name, indicator in INDICATORS.items() if name in baseline.indicators]

        doubt = baseline.environment.doubt(context.weather) or (None if context.healthy_nodes else "faulty sensors")
        extracted = {indicator.name: indicator.extract(context) for indicator in indicators}
        veto = next((found.reason for found in extracted.values() if isinstance(found, Veto)), None)
        doubt = doubt or veto
        observations = {
            name: found
            for name, found in extracted.items()
            if isinstance(found, Observation) and not (veto and is_structural(name))
        }

        weighed = {i.name: self._weigh(i, context, observations.get(i.name)) for i in indicators}
        structural = [evidence for name, evidence in weighed.items() if is_structural(name) and evidence.by_series]
        if any(weighed[name].highest >= 1 for name in observations if is_structural(name)):
            doubt = None
        elif not (doubt or structural):
            doubt = TOO_FEW if any(map(is_structural, observations)) else "too little traffic"
        indications = {
            name: Indication(
                evidence.highest if evidence.by_series else None, evidence.by_series, observations.get(name)
            )
            for name, evidence in weighed.items()
            if evidence.by_series or name in observations
        }
        warning = next((evidence.warning for evidence in weighed.values() if evidence.warning), veto)
        self._number = number
        self.assessment = Assessment(interval.end_ns, doubt, indications, warning, context.weather.deck_c)

        findings: Findings = {}
        for kind in _RULES:
            if not (doubt and kind == "structural"):
                findings |= self._find(kind, context, {i.name: weighed[i.name] for i in indicators if i.kind == kind})
        return findings

    def _weigh(self, indicator: Indicator[Any], context: IntervalContext, observation: Observation | None) -> Evidence:
        history = self._histories.get(indicator.name)
        if history is None or history.has_lapsed(context.interval.end_ns):
            history = History()
        self._histories[indicator.name] = history = history.extended([observation] if observation else [])
        return indicator.weigh(context, history) if history else Evidence({})

    def _find(self, kind: Kind, context: IntervalContext, weighed: dict[str, Evidence]) -> Findings:
        """`weighed` has the evidence of that kind's indicators."""
        highest = max((evidence.highest for evidence in weighed.values() if evidence.by_series), default=None)
        if highest is not None and highest >= 1:
            return {kind: self._explain(kind, context, weighed)}
        if highest is None or (blame := self._blames.get(kind)) is None:
            return {}
        blamed: float | None = highest
        if blame.indicator:
            indication = self.assessment.of(blame.indicator)
            blamed = indication.by_series.get(blame.series) if blame.series else indication.evidence
        if blamed is None or blamed >= _RULES[kind].blamed_below or highest >= _RULES[kind].all_below:
            return {}
        del self._blames[kind]
        return {kind: None}

    def _explain(self, kind: Kind, context: IntervalContext, weighed: dict[str, Evidence]) -> Finding:
        changes = {
            name: INDICATORS[name].locate(context, self._histories[name], evidence)
            for name, evidence in weighed.items()
            if evidence.highest >= HAS_A_SAY_FROM
        }
        leader, change = next(iter(changes.items()))
        since_ns = min(change.since_ns, self._blames[kind].since_ns) if kind in self._blames else change.since_ns
        self._blames[kind] = Blame(since_ns, leader, change.series)
        layout, node = context.baseline.layout, change.nodes[0]
        sentences = [_RULES[kind].headline.format(since=readable(since_ns), place=layout.place_of(node))]
        for name in sorted(weighed, key=lambda name: -changes[name].size if name in changes else 0):
            indicator, evidence = INDICATORS[name], weighed[name]
            sentences.append(
                indicator.describe(context, self._histories[name], evidence, since_ns)
                if evidence.by_series
                else indicator.describe_silence()
            )
        key = f"{change.key} {[evidence.highest >= 1 for evidence in weighed.values()]}"
        size = max(change.size for change in changes.values())
        span, highest = layout.span_of(node), round(max(evidence.highest for evidence in weighed.values()), 3)
        number = span.number if span else None
        return Finding(kind, tuple(change.nodes), " ".join(sentences), since_ns, key, size, number, highest)


class Rehearsal(NamedTuple):
    evidence: float  # The highest for a structural alarm.
    weather_known: float  # The share of intervals whose weather the baseline knows.
    by_series: dict[tuple[str, str], float]  # The highest of each, by the names of its indicator and itself.


def rehearse(intervals: Sequence[IntervalResult], baseline: Baseline, from_ns: int) -> Rehearsal:
    """What the monitor would make of the intervals from then on. The earlier ones only settle the temperature."""
    environment = baseline.environment
    settling = environment.follow_all(air_readings(interval for interval in intervals if interval.start_ns < from_ns))
    assessor = Assessor(thermal=settling[-1] if settling else None)
    highest, known = defaultdict[tuple[str, str], float](float), []
    for number, interval in enumerate(interval for interval in intervals if interval.start_ns >= from_ns):
        assessor.assess(number, interval, baseline)
        for name, indication in assessor.assessment.indications.items():
            for series, evidence in indication.by_series.items() if is_structural(name) else ():
                highest[name, series] = max(highest[name, series], evidence)
        known.append(environment.doubt(Weather.of(assessor._thermal)) is None)
    return Rehearsal(max(highest.values(), default=0.0), sum(known) / max(len(known), 1), dict(highest))
