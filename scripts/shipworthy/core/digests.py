"""SHA-256 of files, folders and values, with a memo so that unchanged files are read once."""

import hashlib
import json
import os
import time
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

from shipworthy.core.files import entries_under, write_atomically

SECOND_NS = 10**9
UNREADABLE = "0" * 64


def sha256_file(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def sha256_json(value: Any) -> str:
    """The digest of a value's canonical JSON: the order of keys does not count."""
    text = json.dumps(value, sort_keys=True, separators=(",", ":"))
    return hashlib.sha256(text.encode()).hexdigest()


def sha256_listing(digests: Mapping[str, str]) -> str:
    """The digest of a folder, from its files' digests by relative path.

    It is that of the lines `<digest>  <path>`, sorted by path, as `sha256sum` prints them.
    """
    lines = "".join(f"{digests[name]}  {name}\n" for name in sorted(digests))
    return hashlib.sha256(os.fsencode(lines)).hexdigest()


def stamp(path: Path) -> str:
    """What changes whenever a file's bytes do. Unlike mtime, ctime cannot be set back."""
    stat = path.stat()
    return f"{stat.st_size} {stat.st_mtime_ns} {stat.st_ctime_ns} {stat.st_ino}"


class Digests:
    """Digests memoised on each file's stamp.

    The memo folder has one small file per path, so that jobs on many nodes share it without locks.
    Losing it costs time and nothing else.
    """

    def __init__(self, memo: Path | None = None) -> None:
        self._memo = memo
        self._known: dict[Path, tuple[str, str]] = {}

    def of(self, path: Path) -> str | None:
        """The digest of a file or a folder, or None where there is neither."""
        if path.is_dir():
            return sha256_listing(self.listing(path))
        return self.file(path) if path.is_file() else None

    def listing(self, folder: Path) -> dict[str, str]:
        """A broken link or a closed folder has an entry too, so that a new one is a change."""
        return {
            path.relative_to(folder).as_posix(): self.file(path) if path.is_file() else UNREADABLE
            for path in entries_under(folder)
        }

    def file(self, path: Path) -> str:
        before = stamp(path)
        known = self._known.get(path) or self._recall(path)
        if known and known[0] == before:
            self._known[path] = known
            return known[1]
        settled = _settled(path)
        digest = sha256_file(path)
        if settled and stamp(path) == before:
            self._known[path] = (before, digest)
            self._remember(path, before, digest)
        return digest

    def _entry(self, path: Path) -> Path | None:
        name = hashlib.sha256(os.fsencode(os.path.abspath(path))).hexdigest()
        return self._memo / name if self._memo else None

    def _recall(self, path: Path) -> tuple[str, str] | None:
        if entry := self._entry(path):
            with suppress(OSError, ValueError):
                digest, stamped = entry.read_text().split(" ", 1)
                return stamped, digest
        return None

    def _remember(self, path: Path, stamped: str, digest: str) -> None:
        if entry := self._entry(path):
            with suppress(OSError):
                write_atomically(entry, f"{digest} {stamped}")


def _settled(path: Path) -> bool:
    """A second write within one clock tick keeps the stamp, so a newer stamp is not trusted."""
    changed = path.stat().st_ctime_ns
    tick = SECOND_NS // 50 if changed % SECOND_NS else 2 * SECOND_NS
    return time.time_ns() - changed > tick
