"""Find the files of a dataset, and the split that each belongs to, without opening any."""

import glob
import os
import re
from collections.abc import Iterator
from pathlib import Path

from shipworthy.core.layout import RESULTS
from shipworthy.core.values import Model
from shipworthy.dataset.settings import DatasetSettings

SUFFIXES = (".pt", ".pth", ".parquet", ".pq")
SPLIT_WORDS = {
    **dict.fromkeys(("train", "training"), "train"),
    **dict.fromkeys(("validation", "valid", "val", "dev", "eval"), "validation"),
    "test": "test",
}


class Part(Model):
    """One file of a dataset. The split is empty where there is none."""

    path: str
    split: str = ""


def find_parts(settings: DatasetSettings) -> list[Part]:
    """The files in the order in which their samples count: by split, then by name."""
    if settings.path is None:
        parts = [
            Part(path=file, split=split)
            for split, patterns in settings.splits.items()
            for pattern in patterns
            for file in _files(pattern)
        ]
    else:
        files = _files(settings.path)
        # Only where paths differ: a folder called `test` above all the files says nothing.
        shared = os.path.commonpath(map(os.path.abspath, files))
        parts = [Part(path=f, split=_named_split(os.path.relpath(f, shared))) for f in files]
    return sorted(dict.fromkeys(parts), key=_order)


def _order(part: Part) -> tuple[bool, str, list[str | int], str]:
    pieces = re.split(r"([0-9]+)", part.path)
    natural = [int(piece) if i % 2 else piece for i, piece in enumerate(pieces)]
    return SPLIT_WORDS.get(part.split.lower()) != "train", part.split, natural, part.path


def _named_split(path: str) -> str:
    named = (SPLIT_WORDS.get(word) for word in re.findall("[a-z]+", path.lower()))
    return next(filter(None, named), "")


def _files(pattern: str) -> list[str]:
    """Where nothing matches, the pattern itself, so that reading it reports the cause."""
    literal = os.path.lexists(pattern) or not glob.has_magic(pattern)
    own_results = os.path.abspath(RESULTS / "datasets") + os.sep
    matches = [pattern] if literal else glob.glob(pattern, recursive=True)
    folders = {match for match in matches if os.path.isdir(match)}
    files = [match for match in matches if match not in folders]
    found = [file for folder in folders for file in _walk(folder, frozenset())]
    found += filter(_is_data, files)
    # `data/*` means the data files, where there are any; `*.bin` and a plain name mean just that.
    found = found or files
    if not (os.path.abspath(pattern) + os.sep).startswith(own_results):
        found = [file for file in found if not os.path.abspath(file).startswith(own_results)]
    return [_shortest(file) for file in found or [pattern]]


def _walk(folder: str, ancestors: frozenset[str]) -> Iterator[str]:
    """Unlike `files_under`, this keeps broken links and closed folders: each hides samples."""
    if (real := os.path.realpath(folder)) in ancestors:
        return
    try:
        entries = list(os.scandir(folder))
    except OSError:
        yield folder
        return
    for entry in entries:
        if entry.name.startswith("."):
            continue
        if entry.is_dir():
            yield from _walk(entry.path, ancestors | {real})
        elif _is_data(entry.name):
            yield entry.path


def _is_data(name: str) -> bool:
    return name.lower().endswith(SUFFIXES)


def _shortest(file: str) -> str:
    """Paths go into deliverables, which must not depend on where the working folder is."""
    return str(Path(file)).removeprefix(os.getcwd() + os.sep)
