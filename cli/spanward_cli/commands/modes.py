from spanward.errors import InputError
from spanward.traces.options import ReadOptions
from spanward_cli.options import Json, Paths, ReportFile, reads_recordings
from spanward_cli.terminal import print_json, print_notes, print_table

_LONGEST_RECORD_S = 900.0  # a little over ten minutes stays in one piece
_LEAST_PRESENCE = 0.3


@reads_recordings
def run(read: ReadOptions, paths: Paths, report: ReportFile = None, as_json: Json = False) -> None:
    """Identify the modes of vibration. The report has the stabilisation diagram."""
    from spanward.detect.intervals import intervals
    from spanward.detect.survey import survey
    from spanward.dsp.modal.identify import SHORTEST_S
    from spanward_cli.reading import reading
    from spanward_cloud.training.discovery import recurring_modes

    surveys, richest = [], None
    with reading(read) as files:
        recording = files.open(paths)
        for interval in intervals(recording, _LONGEST_RECORD_S):
            surveyed, found = survey(interval, {})
            surveys.append(surveyed)
            if found and (richest is None or len(found.modes) > len(richest.modes)):
                richest = found
    if not surveys:
        raise InputError(f"modes need at least {SHORTEST_S:g} s of data")
    faults = {node.node: node.fault for each in surveys for node in each.nodes if node.fault}
    notes = [f"node {node} is left out where {fault.detail}" for node, fault in faults.items()]
    print_notes(notes)
    typical = recurring_modes(surveys) if len(surveys) > 1 else [(mode, 1.0) for mode in surveys[0].modes]
    modes = [
        {
            "frequency_hz": mode.frequency_hz,
            "damping_ratio": mode.damping_ratio,
            "presence": presence,
            "strongest_at": max(mode.shape, key=mode.shape.__getitem__),
            "shape": mode.shape,
        }
        for mode, presence in typical
        if presence >= _LEAST_PRESENCE
    ]
    if report:
        from spanward_cli.reports.modes import write_modes_report

        write_modes_report(report, paths, modes, richest, recording.notes + notes)
    if as_json:
        print_json({"modes": modes, "records": len(surveys), "notes": recording.notes + notes})
    elif modes:
        print_table(
            ("frequency (Hz)", "damping", "found in", "strongest at"),
            (
                (f"{m['frequency_hz']:.3f}", f"{m['damping_ratio']:.2%}", f"{m['presence']:.0%}", m["strongest_at"])
                for m in modes
            ),
        )
    else:
        print("No mode stands out from the noise.")
