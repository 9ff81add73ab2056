from typing import Annotated

import typer

from spanward.traces.options import ReadOptions
from spanward_cli.options import Json, ModelOut, Paths, Seed, reads_recordings


@reads_recordings
def run(
    read: ReadOptions,
    paths: Paths,
    out: ModelOut,
    false_alarm_years: Annotated[
        float, typer.Option(help="Aim at one false structural alarm in this many years.", min=0.1, max=10_000)
    ] = 10.0,
    seed: Seed = 0,
    as_json: Json = False,
) -> None:
    """Make a model from healthy recordings alone."""
    from spanward.detect.model_file import save_model
    from spanward_cli.reading import reading
    from spanward_cli.reports.model import print_model
    from spanward_cloud.training.learn import commission

    with reading(read) as files:
        recording = files.open(paths, "Finding modes")
        model = commission(
            recording,
            false_alarms_per_year=1 / false_alarm_years,
            seed=seed,
            on_progress=files.bar("Training the LSNN"),
        )
    save_model(model, out)
    print_model(model, out, as_json)
