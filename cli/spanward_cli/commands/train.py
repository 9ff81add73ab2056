from enum import StrEnum
from typing import Annotated

import typer

from spanward.traces.options import ReadOptions
from spanward_cli.options import Damaged, Healthy, Json, ModelOut, Seed, reads_recordings


class Preset(StrEnum):
    BANDS = "bands"
    SEGMENTS = "thesis-segments"
    LONG = "thesis-150"
    SHORT = "thesis-50"


class Encoding(StrEnum):
    SPIKES = "spikes"
    CURRENTS = "currents"


@reads_recordings
def run(
    read: ReadOptions,
    healthy: Healthy,
    damaged: Damaged,
    out: ModelOut,
    preset: Annotated[Preset, typer.Option(help="How windows become coefficients.")] = Preset.BANDS,
    encoding: Annotated[Encoding, typer.Option(help="How coefficients enter the network.")] = Encoding.SPIKES,
    seed: Seed = 0,
    as_json: Json = False,
) -> None:
    """Make a model from healthy and damaged recordings."""
    from spanward.detect.model_file import save_model
    from spanward_cli.reading import reading
    from spanward_cli.reports.model import print_model
    from spanward_cloud.training.learn import train

    with reading(read) as files:
        recordings = files.open(healthy, "Reading healthy"), files.open(damaged, "Reading damaged")
        bar = files.bar("Training the LSNN")
        model = train(*recordings, preset=preset.value, encoding=encoding.value, seed=seed, on_progress=bar)
    save_model(model, out)
    print_model(model, out, as_json)
