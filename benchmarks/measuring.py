"""How every benchmark takes and prints a time or a peak of memory. A megabyte is 10**6 bytes."""

import multiprocessing
import os
import resource
import subprocess
import sys
import time
from collections.abc import Callable, Iterable
from concurrent.futures import ProcessPoolExecutor
from contextlib import redirect_stdout
from pathlib import Path
from typing import Any, NamedTuple


class Taken(NamedTuple):
    seconds: float
    cpu_seconds: float
    peak_mb: float
    result: Any


class Row(NamedTuple):
    what: str
    measured: str
    target: str = ""
    met: bool | None = None


def _megabytes(usage: resource.struct_rusage) -> float:
    return usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024) / 1e6


def timed(work: Callable[..., Any], *arguments: Any) -> Taken:
    """A call in this process, whose peak so far counts too. What it prints goes to stderr."""
    wall, cpu = time.perf_counter(), time.process_time()
    with redirect_stdout(sys.stderr):
        result = work(*arguments)
    wall, cpu = time.perf_counter() - wall, time.process_time() - cpu
    return Taken(wall, cpu, _megabytes(resource.getrusage(resource.RUSAGE_SELF)), result)


def apart(work: Callable[..., Any], *arguments: Any) -> Taken:
    """A call in a new process. Its peak starts from this one's, so large work belongs there."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(timed, work, *arguments).result()


def command(*words: str | Path, **options: Any) -> Taken:
    """A whole process, with its start. The result is its output; the options are Popen's."""
    started = time.perf_counter()
    child = subprocess.Popen(words, stdout=subprocess.PIPE, **options)
    output = child.stdout.read() if child.stdout else b""
    _, status, usage = os.wait4(child.pid, 0)
    seconds = time.perf_counter() - started
    child.returncode = os.waitstatus_to_exitcode(status)
    if child.returncode:
        sys.exit(f"{words} exited with {child.returncode}: {output.decode()}")
    return Taken(seconds, usage.ru_utime + usage.ru_stime, _megabytes(usage), output)


def print_table(title: str, rows: Iterable[Row]) -> None:
    print(f"\n| {title} | Measured | Target | Met |\n|---|---|---|---|")
    for *cells, met in rows:
        answer = "" if met is None else "yes" if met else "NO"
        print(f"| {' | '.join(cells)} | {answer} |", flush=True)
