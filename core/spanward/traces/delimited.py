"""Delimited text: find the header, then stream the rows below it as text."""

import csv
import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import IO

import charset_normalizer
import pyarrow as pa
import pyarrow.csv

from spanward.errors import InputError
from spanward.traces.columns import NotARecording, acceleration_unit_g, understand

HEADER_LINES = 200
_HEAD_BYTES = 1 << 17
_NUMBER = re.compile(r"\s*[-+]?(\d+[.,]?\d*|[.,]\d+)([eE][-+]?\d+)?\s*")
_MISSING = ["", "-", "NA", "N/A", "n/a", "#N/A", "NaN", "nan", "NAN", "NULL", "null", "None"]


@dataclass(frozen=True)
class _Header:
    titles: list[str]
    delimiter: str
    first_line: int  # of data, from 0
    first_row: list[str]


class DelimitedTable:
    def __init__(self, open_file: Callable[[], IO[bytes]], note: Callable[[str], None]) -> None:
        self._open = open_file
        self._note = note
        with open_file() as file:
            head = file.read(_HEAD_BYTES)
        text = charset_normalizer.from_bytes(head, cp_isolation=["utf_8", "utf_16", "cp1252"]).best()
        if text is None or "\0" in str(text)[:1000]:
            raise NotARecording("neither text nor Parquet. Save it as CSV or Parquet.")
        self._encoding = text.encoding.replace("_", "-")
        self._header = _find_header(re.split("\r\n|\n|\r", str(text), maxsplit=HEADER_LINES)[:HEADER_LINES])
        self.titles = self._header.titles
        self.ranges_g: dict[int, float] = {}

    def batches(self, columns: Sequence[int]) -> Iterator[pa.RecordBatch]:
        header = self._header
        names = [str(index) for index in range(len(header.first_row))]
        broken: list[str] = []

        def skip(row: pa.csv.InvalidRow) -> str:
            if row.text.strip(f"{header.delimiter} \t\x1a"):
                broken.append(f"line {row.number} has {row.actual_columns} cells, not {row.expected_columns}")
            return "skip" if len(broken) <= 1000 else "error"

        wanted = [str(index) for index in columns]
        rows = 0
        with self._open() as file:
            reader = pa.csv.open_csv(
                file,
                pa.csv.ReadOptions(
                    use_threads=False, skip_rows=header.first_line, column_names=names, encoding=self._encoding
                ),
                pa.csv.ParseOptions(delimiter=header.delimiter, invalid_row_handler=skip),
                pa.csv.ConvertOptions(
                    column_types=dict.fromkeys(wanted, pa.string()),
                    include_columns=wanted,
                    include_missing_columns=True,
                    null_values=_MISSING + header.titles,  # joined files repeat their header
                    strings_can_be_null=True,
                ),
            )
            for batch in reader:
                rows += len(batch)
                if len(broken) > 10 + rows / 100:
                    raise InputError(f"{broken[0]}, and many rows are like it. Give every row every cell.")
                yield batch
        if broken:
            self._note(f"left out {len(broken)} incomplete row(s): {broken[0]}")


def _find_header(lines: list[str]) -> _Header:
    """Of the rows of names that stand above a row of numbers, the one that looks most like a recording's."""
    found = [header for delimiter in ",;\t|" for header in _headers(lines, delimiter)]
    if not found:
        raise NotARecording(
            f"no header above rows of numbers in the first {HEADER_LINES} lines. "
            "Expected columns such as 'time,n1_z [g]', separated by commas, semicolons or tabs."
        )
    header = max(found, key=lambda h: (sum(understand(0, title).role != "other" for title in h.titles), len(h.titles)))
    if any(cell.strip() for cell in header.first_row[len(header.titles) :]):
        raise InputError(
            f"line {header.first_line + 1} has {len(header.first_row)} cells under {len(header.titles)} "
            "column names. With decimal commas, separate the columns by semicolons."
        )
    return header


def _headers(lines: list[str], delimiter: str) -> Iterator[_Header]:
    above: list[list[str]] = []
    for number, line in enumerate(lines):
        cells = [cell.strip(' "') for cell in next(csv.reader([line[:100_000]], delimiter=delimiter), [])]
        if not any(cells):
            continue
        if not any(_NUMBER.fullmatch(cell) or (cell[:4].isdigit() and ":" in cell) for cell in cells):
            above.append(cells)
            continue
        if len(above) > 1 and any(acceleration_unit_g(cell.strip("[]()")) for cell in above[-1]):
            units = [cell.strip("[]()") for cell in above.pop()]
            above[-1] = [
                f"{name} [{unit}]" if unit and not understand(0, name).unit else name
                for name, unit in zip(above[-1], units, strict=False)
            ]
        if above:
            yield _Header(above[-1], delimiter, number, cells)
        above = []
