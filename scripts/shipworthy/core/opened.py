"""Which of the user's files a plug-in opens, so that a change to one reruns its step."""

import os
import sys
from functools import cache
from pathlib import Path
from typing import Any
from weakref import WeakSet

from shipworthy.core.files import IGNORED_NAMES
from shipworthy.core.layout import PACKAGE, within_results


class OpenedFiles:
    """Notes the files that Python code opens from now on. Those of compiled code are not seen."""

    def __init__(self) -> None:
        self._read: set[str] = set()
        self._written: set[str] = set()
        _listen()
        _listeners.add(self)

    def note(self, path: str, flags: int) -> None:
        (self._read if flags & os.O_ACCMODE == os.O_RDONLY else self._written).add(path)

    def inputs(self) -> list[Path]:
        """Those that were only read, and are the user's: in the working folder, and not hidden."""
        here = Path.cwd()
        libraries = [Path(p) for p in (sys.prefix, PACKAGE) if not here.is_relative_to(p)]
        own = (
            path.relative_to(here)
            for path in map(Path, sorted(self._read - self._written))
            if path.is_relative_to(here) and not any(map(path.is_relative_to, libraries))
        )
        return [
            path
            for path in own
            if not any(part.startswith(".") or part in IGNORED_NAMES for part in path.parts)
            and not within_results(path)
            and path.is_file()
        ]


_listeners: WeakSet[OpenedFiles] = WeakSet()


@cache
def _listen() -> None:
    """An audit hook cannot be removed, so there is one for all."""

    def hook(event: str, arguments: tuple[Any, ...]) -> None:
        if event == "open" and _listeners and not isinstance(arguments[0], int):
            for listener in list(_listeners):
                listener.note(os.path.abspath(os.fsdecode(arguments[0])), arguments[2])

    sys.addaudithook(hook)
