"""Listing and writing files the way that evidence needs: in a fixed order, and never in part."""

import os
import shutil
from collections.abc import Iterator
from pathlib import Path
from uuid import uuid4

from shipworthy.core.layout import OWN_MEMO, RESULTS

# Tools rewrite these on their own, and no check reads them.
IGNORED_NAMES = frozenset({".git", ".snakemake", "__pycache__", ".DS_Store"})


def files_under(path: Path) -> Iterator[Path]:
    """The file itself, or every file below a folder, sorted. Links are followed, cycles are not.

    The run's own results are no part of a folder that holds them, such as `checkpoint: .`.
    """
    if path.is_file():
        yield path
    else:
        yield from _walk(path, frozenset({os.path.realpath(RESULTS)} - {os.path.realpath(path)}))


def _walk(path: Path, ancestors: frozenset[str]) -> Iterator[Path]:
    if path.is_dir():
        real = os.path.realpath(path)
        if real not in ancestors:
            for name in sorted(set(os.listdir(path)) - IGNORED_NAMES):
                if not os.path.isdir(path / name / OWN_MEMO):
                    yield from _walk(path / name, ancestors | {real})
    elif path.is_file():
        yield path


def write_atomically(path: Path, text: str) -> None:
    """Write a file so that a reader, or a kill, sees all of it or none."""
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f".{path.name}.{uuid4().hex}.partial")
    try:
        partial.write_text(text, encoding="utf-8", newline="\n")
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


def remove(path: Path) -> None:
    """Remove a file, a link or a folder, if it is there."""
    if path.is_dir() and not path.is_symlink():
        shutil.rmtree(path)
    else:
        path.unlink(missing_ok=True)


def is_lfs_pointer(path: Path) -> bool:
    """Whether Git LFS left its small text stand-in where the real file belongs."""
    with path.open("rb") as file:
        return file.read(64).startswith(b"version https://git-lfs.github.com/spec/")
