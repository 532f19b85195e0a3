"""CSV and TSV files, as programs and spreadsheets save them."""

import csv
import re
from collections import deque
from collections.abc import Iterable, Iterator
from itertools import chain, islice
from statistics import mode
from typing import NamedTuple, TextIO

from shipworthy.core.errors import CannotCheck
from shipworthy.corpus.formats.entries import Cell, Contents, Entry, Frame
from shipworthy.corpus.formats.streams import (
    MAX_ROW_CHARACTERS,
    encoding_problem,
    numbered_lines,
)
from shipworthy.corpus.texts import plain_name

DELIMITERS = ",;\t|"
SAMPLE_LINES = 200
MAX_TITLE_ROWS = 20

_NUMBER = re.compile(r"\s*([-+]?[\d.,]*\d([eE][-+]?\d+)?|true|false)\s*", re.IGNORECASE)


class _Record(NamedTuple):
    line: int
    raw: str
    cells: list[str]
    problem: str | None = None


class _Header(NamedTuple):
    delimiter: str
    record: _Record


def read_delimited(stream: TextIO, delimiters: str, text_field: str | None) -> Contents:
    """`delimiters` are those that the file may use, the likeliest first."""
    csv.field_size_limit(MAX_ROW_CHARACTERS)
    lines = numbered_lines(stream)
    sample = list(islice(lines, SAMPLE_LINES))
    if not any(line.strip() for _, line in sample):
        return Contents(iter(()))
    delimiter, header = _find_header(sample, delimiters, text_field)
    if problem := encoding_problem("".join(line for _, line in sample[: header.line])):
        raise CannotCheck(f"its header {problem}")
    names = _column_names(header)
    above = [line for _, line in sample[: header.line - 1]]
    records = _records(chain(sample[header.line - 1 :], lines), delimiter)
    next(records)
    line_end = header.raw[len(header.raw.rstrip("\r\n")) :] or "\n"
    head = "".join(above) + header.raw.rstrip("\r\n") + line_end
    return Contents(
        (_entry(record, names) for record in records),
        Frame(head=head, line_end=line_end),
        title_lines=sum(bool(line.strip(f' "\r\n{delimiter}')) for line in above),
    )


def _find_header(sample: list[tuple[int, str]], delimiters: str, field: str | None) -> _Header:
    """The first record that names the text field, or else that is as wide as the rows below."""
    readings = {d: found for d in delimiters if (found := list(_records(sample, d)))}
    if not readings:
        raise CannotCheck("it has no header")
    if field:
        wanted = {plain_name(field), plain_name(field.partition(".")[0])}
        named = [
            _Header(delimiter, record)
            for delimiter, records in readings.items()
            for record in records[:MAX_TITLE_ROWS]
            if wanted & set(map(plain_name, record.cells))
        ]
        if named:
            return min(named, key=lambda header: header.record.line)
    likeliest, first = next((d, records[0]) for d, records in readings.items())
    if re.fullmatch(r'"?\w+"?\s*', first.raw) and sample[first.line :][:1] != [
        (first.line + 1, "\n")
    ]:
        return _Header(likeliest, first)
    wide = (_Header(d, record) for d, records in readings.items() if (record := _widest(records)))
    return min(
        wide,
        key=lambda header: (-_agreement(readings[header.delimiter], header), header.record.line),
        default=_Header(likeliest, first),
    )


def _widest(records: list[_Record]) -> _Record | None:
    width = mode(len(record.cells) for record in records)
    full = (r for r in records[:MAX_TITLE_ROWS] if len(r.cells) == width and _filled(r) > 1)
    first = records[0]
    # An index column has no name: `,text`.
    indexed = len(first.cells) == width == 2 and not first.cells[0].strip()
    return first if indexed else next(full, None)


def _filled(record: _Record) -> int:
    return sum(bool(cell.strip()) for cell in record.cells)


def _agreement(records: list[_Record], header: _Header) -> float:
    return sum(len(r.cells) == len(header.record.cells) for r in records) / len(records)


def _column_names(header: _Record) -> list[str]:
    names = [cell.strip() or f"column {i}" for i, cell in enumerate(header.cells, 1)]
    if len(set(map(plain_name, names))) < len(names):
        raise CannotCheck(f"its header, on line {header.line}, names a column twice")
    return names


def _records(lines: Iterable[tuple[int, str]], delimiter: str) -> Iterator[_Record]:
    """The records that are not empty. A stray quote spoils its own line, and no other."""
    source = iter(lines)
    returned: deque[tuple[int, str]] = deque()
    taken: list[tuple[int, str]] = []

    def take() -> str | None:
        if (item := returned.popleft() if returned else next(source, None)) is None:
            return None
        taken.append(item)
        return item[1]

    while True:
        try:
            for cells in csv.reader(iter(take, None), delimiter=delimiter, strict=True):
                if any(cell.strip() for cell in cells):
                    yield _Record(taken[0][0], "".join(line for _, line in taken), cells)
                taken.clear()
            return
        except csv.Error:
            number, line = taken[0]
            returned.extendleft(reversed(taken[1:]))
            taken.clear()
            # Many TSV files quote nothing, so there a quote is a character like any other.
            problem = None if delimiter == "\t" else "has a quote that is not closed or doubled"
            yield _Record(number, line, line.rstrip("\r\n").split(delimiter), problem)


def _entry(record: _Record, names: list[str]) -> Entry:
    cells, width = record.cells, len(names)
    if width == 1 and _filled(record) > 1:
        cells = [record.raw.rstrip("\r\n")]
    problem = encoding_problem(record.raw) or record.problem
    if not problem and (len(cells) < width or any(cell.strip() for cell in cells[width:])):
        problem = f"has {len(cells)} cells where the header has {width}"
    values = (Cell(cell) if _NUMBER.fullmatch(cell) else cell for cell in cells)
    unfinished = bool(record.problem) and not record.raw.endswith(("\n", "\r"))
    return Entry(
        record.line, record.raw, dict(zip(names, values, strict=False)), problem, unfinished
    )
