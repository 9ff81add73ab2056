from pathlib import Path
from typing import Annotated

import typer

from spanward.errors import InputError
from spanward.traces.options import ReadOptions
from spanward_cli.options import Json, Paths, ReportFile, reads_recordings
from spanward_cli.terminal import print_json


@reads_recordings
def run(
    read: ReadOptions,
    paths: Paths,
    model_file: Annotated[Path | None, typer.Option("--model", help="Without one, windows get no verdict.")] = None,
    report: ReportFile = None,
    threshold: Annotated[float | None, typer.Option(help="A fixed trigger threshold, as RMS in g.")] = None,
    as_json: Json = False,
) -> None:
    """Run recordings through the gateway's and the cloud's own logic."""
    from spanward.detect.model_file import load_model
    from spanward.times import readable
    from spanward_cli.reading import reading
    from spanward_cli.replaying import replay

    if threshold is not None and not 0 < threshold <= 100:
        raise InputError(f"--threshold must be above 0 and at most 100 g, not {threshold:g}")
    model = load_model(model_file) if model_file else None
    with reading(read) as files:
        recording = files.open(paths, "Replaying")
        if report:
            from spanward_cli.reports.replay import ReplayReport

            page = ReplayReport(model)
            outcome = replay(page.watching(recording), model, threshold, page.see_window)
            page.write(report, paths, outcome, recording.notes)
        else:
            outcome = replay(recording, model, threshold)
    status = outcome.monitor.status()
    if as_json:
        print_json(
            {
                "samples": outcome.samples,
                "windows": outcome.windows,
                "verdicts": outcome.verdicts,
                "damaged": outcome.damaged,
                "alarms": [alarm.public() for alarm in outcome.alarms.values()],
                "state": status.state,
                "reason": status.reason,
                "model": status.model,
                "notes": recording.notes,
            }
        )
        return
    print(
        f"{outcome.samples:,} samples from {len(status.nodes)} node(s); "
        f"{outcome.windows:,} windows passed the threshold."
    )
    if model:
        print(f"Model {model.id} gave {outcome.verdicts:,} verdicts, of which {outcome.damaged:,} look damaged.")
    for alarm in outcome.alarms.values():
        cleared = f", cleared {readable(alarm.cleared_ns)}" if alarm.cleared_ns else ""
        print(
            f"\n{alarm.finding.kind.upper()} ALARM, raised {readable(alarm.raised_ns)}{cleared}\n"
            f"{alarm.finding.message}\n"
        )
    print(f"At the end: {status.state}" + ("." if status.state == "alarm" else f" ({status.reason})."))
    if report:
        print(f"Report: {report}")
