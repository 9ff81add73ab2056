from collections.abc import Iterable
from contextlib import ExitStack, closing
from pathlib import Path
from typing import Annotated, Any

import typer

from spanward.errors import InputError
from spanward.recordings.options import ReadOptions
from spanward.words import counted
from spanward_cli.options import ConfigFile, Json, Paths, ReportFile, reads_recordings
from spanward_cli.terminal import print_json


@reads_recordings
def run(
    read: ReadOptions,
    paths: Paths,
    model_file: Annotated[Path | None, typer.Option("--model", help="Without one, windows get no verdict.")] = None,
    report: ReportFile = None,
    threshold: Annotated[float | None, typer.Option(help="A fixed trigger threshold, as RMS in g.")] = None,
    into: Annotated[
        str | None,
        typer.Option(metavar="<structure>", help="Also load it into the cloud's database, paging nobody."),
    ] = None,
    config_file: ConfigFile = None,
    as_json: Json = False,
) -> None:
    """Run recordings through the gateway's and the cloud's own logic."""
    from spanward.model.model_file import load_model
    from spanward.names import ID_RULE, is_id
    from spanward.recordings import Trace
    from spanward.replaying import replay
    from spanward.times import readable
    from spanward_cli.reading import reading

    if threshold is not None and not 0 < threshold <= 100:
        raise InputError(f"--threshold must be above 0 and at most 100 g, not {threshold:g}")
    model = load_model(model_file) if model_file else None
    if into and not is_id(into):
        raise InputError(f"--into must be {ID_RULE}")
    with reading(read) as files, ExitStack() as stack:
        recording = files.open(paths, "Replaying")
        traces: Iterable[Trace] = recording
        hooks: dict[str, Any] = {}
        if into:
            from spanward_cli.config import load_config
            from spanward_cloud.archive.history import HistoryLoader
            from spanward_cloud.database.database import Database

            config = load_config(config_file)
            history = HistoryLoader(stack.enter_context(closing(Database(config.cloud_dir))), into)
            traces, hooks = history.storing(traces), {"on_event": history.store_event, "structure": into}
        if report:
            from spanward.reports.replay import ReplayReport

            page = ReplayReport(model)
            traces, hooks["on_window"] = page.watching(traces), page.see_window
        outcome = replay(traces, model, threshold, **hooks)
        if into:
            history.finish(outcome.alarms.values())
        if report:
            page.write(report, paths, outcome, recording.notes)
    status = outcome.monitor.status()
    if as_json:
        print_json(outcome.public() | {"notes": recording.notes})
        return
    print(
        f"{outcome.samples:,} samples from {counted(len(status.nodes), 'node')}; "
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
    if into:
        print(f"It is in the database as {into}.")
