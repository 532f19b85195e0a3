"""Open a text file, compressed or not, so that what is read can be written back as it was."""

import bz2
import gzip
import io
import lzma
import re
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any, Literal, TextIO

import pyarrow as pa

from shipworthy.core.errors import CannotCheck

MAX_ROW_CHARACTERS = 2**24
BOM = "\ufeff"

_NOT_TEXT = re.compile("[\x00\udc80-\udcff]")


@contextmanager
def open_text(path: Path, mode: Literal["r", "w"], encoding: str) -> Iterator[TextIO]:
    """Line ends stay as they are, and so do bytes that the encoding does not allow."""
    with ExitStack() as stack:
        binary: Any = stack.enter_context(path.open(f"{mode}b"))
        match path.suffix.lower():
            case ".gz":
                # No name and no time in the header: the same rows give the same bytes.
                binary = stack.enter_context(gzip.GzipFile("", mode, 6, binary, mtime=0))
            case ".bz2":
                binary = stack.enter_context(bz2.BZ2File(binary, mode))
            case ".xz":
                binary = stack.enter_context(lzma.LZMAFile(binary, mode))
            case ".zst" if mode == "r":
                binary = pa.CompressedInputStream(binary, "zstd")
            case ".zst":
                binary = pa.CompressedOutputStream(binary, "zstd")
        yield stack.enter_context(io.TextIOWrapper(binary, encoding, "surrogateescape", ""))


def numbered_lines(stream: TextIO) -> Iterator[tuple[int, str]]:
    """Each line with its end, numbered from 1. Joined files may have a BOM on any line."""
    number = 0
    while line := stream.readline(MAX_ROW_CHARACTERS + 1):
        number += 1
        if len(line) > MAX_ROW_CHARACTERS:
            raise CannotCheck(f"line {number} is longer than {MAX_ROW_CHARACTERS:,} characters")
        yield number, line.removeprefix(BOM)


def encoding_problem(raw: str) -> str | None:
    if (not raw.isascii() or "\x00" in raw) and _NOT_TEXT.search(raw):
        return "is not text in the encoding that `encoding` names (UTF-8 unless set)"
    return None
