"""Open a file of any format. Whatever stops the reading names the file."""

import lzma
import zlib
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import TextIO

import pyarrow as pa

from shipworthy.core.errors import CannotCheck, cause_of
from shipworthy.core.files import is_lfs_pointer
from shipworthy.corpus.formats.delimited import DELIMITERS, read_delimited
from shipworthy.corpus.formats.entries import Contents, Entry
from shipworthy.corpus.formats.json_rows import read_json, read_json_lines
from shipworthy.corpus.formats.streams import BOM, encoding_problem, numbered_lines, open_text
from shipworthy.corpus.formats.tables import TableContents, open_table
from shipworthy.corpus.inputs import InputFile
from shipworthy.corpus.settings import FileSettings

_DAMAGE = (EOFError, OSError, UnicodeError, RecursionError, zlib.error, lzma.LZMAError)


@contextmanager
def open_rows(file: InputFile, settings: FileSettings) -> Iterator[Contents | TableContents]:
    with ExitStack() as stack:

        def text() -> TextIO:
            return stack.enter_context(open_text(file.path, "r", settings.encoding))

        if is_lfs_pointer(file.path):
            raise CannotCheck("it is a Git LFS pointer; run `git lfs pull`")
        match file.kind:
            case "parquet" | "arrow":
                yield stack.enter_context(open_table(file))
            case "jsonl":
                yield read_json_lines(text())
            case "json":
                yield read_json(text(), text())
            case "csv" | "tsv":
                delimiters = "\t" + DELIMITERS if file.kind == "tsv" else DELIMITERS
                # Spreadsheets need the BOM to read the outputs as they did the input.
                bom = BOM if text().read(1) == BOM else ""
                yield read_delimited(
                    text(), settings.delimiter or delimiters, settings.text_field, bom
                )
            case _:
                yield Contents(_plain_lines(text()))


def read_entries(
    file: InputFile, settings: FileSettings, titles: dict[str, int]
) -> Iterator[Entry]:
    """The entries of a file. The number of lines above its header goes into `titles`."""
    try:
        with open_rows(file, settings) as contents:
            if isinstance(contents, TableContents):
                yield from contents.entries()
            else:
                titles[file.name] = contents.title_lines
                yield from contents.entries
    except (CannotCheck, pa.ArrowException, *_DAMAGE) as error:
        raise CannotCheck(f"{file.name} cannot be read: {cause_of(error)}") from error


def _plain_lines(stream: TextIO) -> Iterator[Entry]:
    for number, line in numbered_lines(stream):
        if line.strip():
            yield Entry(number, line, line.rstrip("\r\n"), encoding_problem(line))
