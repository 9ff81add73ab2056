from pathlib import Path
from typing import Annotated

import typer

from spanward.errors import InputError
from spanward.traces.options import ReadOptions
from spanward_cli.options import Damaged, Healthy, Json, reads_recordings
from spanward_cli.terminal import print_json, print_notes


@reads_recordings
def run(
    read: ReadOptions,
    model_file: Annotated[Path, typer.Argument(metavar="FILE", help="The model.")],
    healthy: Healthy,
    damaged: Damaged,
    as_json: Json = False,
) -> None:
    """Score a model's verdicts on single windows, with no smoothing."""
    import numpy as np

    from spanward.detect.model_file import load_model
    from spanward_cli.reading import reading
    from spanward_cli.replaying import results_of
    from spanward_cloud.training.scoring import Confusion

    model = load_model(model_file)
    provenance = model.description.provenance
    scores, notes = [], []
    with reading(read) as files:
        for name, paths, seen in (("healthy", healthy, provenance.healthy), ("damaged", damaged, provenance.damaged)):
            results = list(results_of(files.open(paths, f"Judging {name}"), model))
            if not results:
                raise InputError(
                    f"no window of the {name} recording passes the threshold, so there is nothing to score"
                )
            scores.append(np.array([result.verdict.score for result in results if result.verdict]))
            if seen and any(seen.start_ns <= result.start_ns < seen.end_ns for result in results):
                notes.append(
                    f"the {name} recording's times overlap the training's; if it is the same data, this flatters"
                )
    confusion = Confusion.of(*scores)
    if as_json:
        counts = {
            "healthy": confusion.healthy,
            "false_alarms": confusion.false_alarms,
            "damaged": confusion.damaged,
            "found": confusion.found,
        }
        print_json(
            {
                "mcc": confusion.mcc,
                "accuracy": confusion.accuracy,
                "verdicts": confusion.verdicts,
                **counts,
                "notes": notes,
            }
        )
        return
    print_notes(notes)
    print(f"MCC {confusion.mcc:.3f} and accuracy {confusion.accuracy:.1%}, over {confusion.verdicts:,} windows.")
    print(
        f"Called damaged: {confusion.found:,} of {confusion.damaged:,} damaged, "
        f"{confusion.false_alarms:,} of {confusion.healthy:,} healthy."
    )
