from collections.abc import Iterator
from contextlib import closing
from pathlib import Path
from typing import Annotated

import typer

from spanward.times import from_iso, readable
from spanward_cli.options import Cluster, ConfigFile, Json, Since, Structures, Until, period_ns
from spanward_cli.terminal import print_json, print_table, progress_bars


def run(
    structures: Structures = None,
    since: Since = None,
    until: Until = None,
    model_file: Annotated[Path | None, typer.Option("--model", help="Instead of each one's active model.")] = None,
    cluster: Cluster = None,
    config_file: ConfigFile = None,
    as_json: Json = False,
) -> None:
    """Replay the cloud's archive, by default the last 30 days of every structure. It changes nothing."""
    from spanward.detect.model_file import load_model, to_bytes
    from spanward_cli.config import load_config
    from spanward_cloud.executors import workers
    from spanward_cloud.store.extract import Extract
    from spanward_cloud.store.models import ModelShelf
    from spanward_cloud.store.record import Record

    period, given = period_ns(since, until), load_model(model_file) if model_file else None
    with closing(Record.existing(load_config(config_file).cloud_dir)) as record, progress_bars() as bar:
        names, shelf = [*dict.fromkeys(structures or record.structures())], ModelShelf(record.folder / "models", {})
        for name in names:
            record.require(name)

        def calls() -> Iterator[tuple[str, tuple[object, ...]]]:
            for name in names:
                active = record.registry.active(name)
                model = given or (shelf.require(active.model) if active else None)
                yield name, (name, Extract.of(record, name, *period), period, model and to_bytes(model))

        done, progress = {}, bar("Replaying")
        with workers(cluster) as pool:
            for name, future in pool.each("spanward_cli.reanalysis:run", calls()):
                done[name] = future.result()
                progress(len(done) / len(names))
    found = [done[name] for name in names]
    if as_json:
        print_json({"structures": found})
        return
    print_table(
        ("structure", "model", "samples", "verdicts", "alarms", "at the end"),
        (
            (o["structure"], o["model"] or "none", f"{o['samples']:,}", o["verdicts"], len(o["alarms"]), o["state"])
            for o in found
        ),
    )
    for own in found:
        for alarm in own["alarms"]:
            raised = readable(from_iso(alarm["raised_at"]))
            print(f"\n{own['structure']}: {alarm['kind']} alarm, raised {raised}\n{alarm['message']}")
