"""The user's own texts, streamed from text, JSON Lines or Parquet files."""

import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from shipworthy.core.errors import CannotCheck, cause_of
from shipworthy.core.files import is_lfs_pointer
from shipworthy.core.settings import suggestion
from shipworthy.tokenizer.plan import CORPUS_SUFFIXES
from shipworthy.tokenizer.settings import MAX_TEXT_LENGTH

# JSON may spell one character with twelve, and a row has other fields.
MAX_LINE_LENGTH = 16 * MAX_TEXT_LENGTH


def read_texts(path: Path, text_field: str) -> Iterator[str]:
    """Each row's text. Blank lines and null texts are no rows."""
    readers = dict(zip(CORPUS_SUFFIXES, (_lines, _records, _column), strict=True))
    reader = readers.get(path.suffix.lower())
    if reader is None:
        raise CannotCheck(f"The corpus {path} must be, or hold, files of {', '.join(readers)}.")
    if is_lfs_pointer(path):
        raise CannotCheck(f"{path} is a Git LFS pointer, not the file: run `git lfs pull`.")
    for place, value in _contents(reader(path, text_field)):
        if value is None:
            continue
        if not isinstance(value, str):
            raise CannotCheck(f"{path}, {place}: '{text_field}' is {value!r:.40}, not a text.")
        if len(value) > MAX_TEXT_LENGTH:
            raise CannotCheck(f"{path}, {place}: a text is over {MAX_TEXT_LENGTH:,} characters.")
        try:
            value.encode()
        except UnicodeEncodeError:
            raise CannotCheck(f"{path}, {place}: the text holds half a surrogate pair.") from None
        yield value


def _contents(rows: Iterator[tuple[str, Any]]) -> Iterator[tuple[str, Any]]:
    """Each message of a conversation is a text of its own."""
    for place, value in rows:
        for item in value if isinstance(value, list) else [value]:
            yield place, item.get("content", item) if isinstance(item, dict) else item


def _lines(path: Path, text_field: str) -> Iterator[tuple[str, Any]]:
    with path.open(encoding="utf-8-sig") as file:
        try:
            for number, line in enumerate(iter(lambda: file.readline(MAX_LINE_LENGTH), ""), 1):
                if len(line) == MAX_LINE_LENGTH:
                    raise CannotCheck(
                        f"{path}, line {number} is over {MAX_LINE_LENGTH:,} characters."
                    )
                if line.strip():
                    yield f"line {number}", line.removesuffix("\n")
        except UnicodeDecodeError:
            raise CannotCheck(f"{path} is not UTF-8: save it in that encoding.") from None


def _records(path: Path, text_field: str) -> Iterator[tuple[str, Any]]:
    for place, line in _lines(path, text_field):
        try:
            record = json.loads(line)
        except (ValueError, RecursionError) as error:
            raise CannotCheck(f"{path}, {place} is not JSON: {cause_of(error)}") from None
        if isinstance(record, dict):
            _require(text_field, list(record), f"{path}, {place}")
            record = record[text_field]
        yield place, record


def _column(path: Path, text_field: str) -> Iterator[tuple[str, Any]]:
    from pyarrow import ArrowException, parquet

    try:
        with parquet.ParquetFile(path) as file:
            _require(text_field, file.schema_arrow.names, str(path))
            batches = file.iter_batches(1024, columns=[text_field], use_threads=False)
            values = (value for batch in batches for value in batch.column(0).to_pylist())
            yield from ((f"row {number}", value) for number, value in enumerate(values, 1))
    except ArrowException as error:
        raise CannotCheck(f"{path} cannot be read as Parquet: {cause_of(error)}") from None


def _require(text_field: str, fields: list[str], place: str) -> None:
    if text_field not in fields:
        hint = suggestion(text_field, fields) or f" It has: {', '.join(fields[:20]) or 'none'}."
        raise CannotCheck(f"{place} has no field '{text_field}' (`text_field`).{hint}")
