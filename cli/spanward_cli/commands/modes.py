from spanward.recordings.options import ReadOptions
from spanward_cli.options import Json, Paths, ReportFile, reads_recordings
from spanward_cli.terminal import print_json, print_notes, print_table


@reads_recordings
def run(read: ReadOptions, paths: Paths, report: ReportFile = None, as_json: Json = False) -> None:
    """Identify the modes of vibration. The report has the stabilisation diagram."""
    from spanward.identification import identify_modes
    from spanward_cli.reading import reading

    with reading(read) as files:
        modes, intervals, richest, notes, richest_ns = identify_modes(recording := files.open(paths))
    print_notes(notes)
    if report:
        from spanward.reports.modes import write_modes_report

        write_modes_report(report, paths, modes, richest, richest_ns, recording.notes + notes)
    if as_json:
        print_json({"modes": modes, "records": intervals, "notes": recording.notes + notes})
    elif modes:
        print_table(
            ("frequency (Hz)", "damping", "found in", "strongest at"),
            (
                (
                    f"{mode['frequency_hz']:.3f}",
                    f"{mode['damping_ratio']:.2%}",
                    f"{mode['presence']:.0%}",
                    mode["strongest_at"],
                )
                for mode in modes
            ),
        )
    else:
        print("No mode stands out from the noise.")
