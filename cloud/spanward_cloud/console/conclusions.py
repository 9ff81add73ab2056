"""A report's conclusion and recommended action, in words for the owner. docs/responding.md says more."""

from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

from spanward.monitor.alarms import State
from spanward.times import readable
from spanward.words import counted, listed
from spanward_cloud.lifecycle import Case
from spanward_cloud.status.snapshot import StructureStatus


class Conclusion(NamedTuple):
    text: str
    action: str


_BY_KIND = {
    "structural": Conclusion(
        "The structure no longer vibrates as it did, by more than the weather explains.",
        "Have an engineer inspect it, first where the alarm says, and decide whether to restrict traffic meanwhile.",
    ),
    "impact": Conclusion(
        "The structure has been struck or shaken far harder than by traffic.",
        "Have it inspected now, first at the node that was hit hardest.",
    ),
    "tilt": Conclusion(
        "The deck leans.", "Have its piers, bearings and foundations inspected now, and survey its levels."
    ),
}
_BY_STATE = {
    State.WATCH: Conclusion(
        "There are signs that need watching, but no alarm stands.", "Have an engineer look at the trends this week."
    ),
    State.CANNOT_TELL: Conclusion(
        "The monitoring cannot tell at present whether the structure has changed.",
        "Mend the cause if it can be mended. Until then, rely on inspection alone.",
    ),
    State.LEARNING: Conclusion(
        "The monitoring is still learning how the structure vibrates, and can so far notice only impacts.",
        "Rely on inspection until it is commissioned.",
    ),
    State.NO_CHANGE: Conclusion(
        "No change has been detected in how the structure vibrates.", "Carry on with the routine inspections."
    ),
}


def conclude(current: StructureStatus, cases: Sequence[Case], judged_share: float) -> Conclusion:
    """`cases` are those of the report's period, and `judged_share` is the share of its planned time that was judged."""
    standing = [c for c in current.cases if c.alarm.is_critical and not (c.alarm.cleared_ns or c.is_dismissed)]
    unended = [
        c
        for c in cases
        if c.ends_with_data and c.alarm.is_critical and (c.alarm.cleared_ns or 0) >= current.analysed_ns
    ]
    kinds = [kind for kind in _BY_KIND if any(case.alarm.finding.kind == kind for case in standing or unended)]
    parts = [_BY_KIND[kind] for kind in kinds] or [_BY_STATE.get(current.status.state, _BY_KIND["structural"])]
    texts, actions = [part.text for part in parts], [part.action for part in parts]
    if unended and not standing:
        texts.insert(
            0, f"The recording ends at {readable(unended[0].alarm.cleared_ns or 0)} with an alarm still active."
        )
    critical = [case for case in cases if case.alarm.is_critical]
    outcomes = Counter(case.outcome for case in critical if case.outcome)
    found = listed([f"{count} closed as '{outcome}'" for outcome, count in sorted(outcomes.items())])
    texts.append(
        f"In this period {judged_share:.0%} of the planned time was judged, with {counted(len(critical), 'alarm')} "
        f"about the structure{f' ({found})' * bool(found)}."
    )
    if any(case.alarm.is_critical and case.alarm.cleared_ns and not case.is_over for case in current.cases):
        actions.append("Close the alarms that have cleared, each with a finding.")
    if any(case.alarm.finding.kind in ("sensor", "link") and not case.alarm.cleared_ns for case in current.cases):
        actions.append("Have the sensors and their link mended.")
    return Conclusion(" ".join(texts), " ".join(actions))
