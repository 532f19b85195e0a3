"""Time `shipworthy dataset FILE`, whole process, against `torch.load` and against a raw read.

    python benchmarks/dataset.py [--gigabytes 1.5] [--small-samples 100000] [--ten-times]

The files are generated in a temporary folder (TMPDIR) and read with a warm cache.
"""

import argparse
import json
import multiprocessing
import os
import resource
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

WIDTH, LARGE_FRAMES, SMALL_FRAMES = 1280, 390, 2
LARGE_SAMPLE_BYTES = LARGE_FRAMES * WIDTH * 2
MEMORY_MB = 200
SPEED_UP = 3

USUAL = """
import sys, torch
samples = torch.load(sys.argv[1], weights_only=False)
for sample in samples:
    features = sample["whisper_features"]
    assert not (torch.isnan(features).any() or torch.isinf(features).any())
"""
RAW_READ = """
import sys
with open(sys.argv[1], "rb", buffering=0) as file:
    block = bytearray(2**19)
    while file.readinto(block):
        pass
"""


class Run(NamedTuple):
    seconds: float
    megabytes: float
    output: bytes


def samples(count: int, frames: int, wrap: Callable[[Any], Any]) -> Iterator[dict[str, Any]]:
    """Each has features of its own, and as much audio and text as suits their length."""
    import numpy as np

    random = np.random.default_rng(0)
    noise = random.standard_normal((frames, WIDTH)).astype(np.float16)
    audio_frames = max(frames // 4, 10)
    for number in range(count):
        features = noise.copy()
        features[0, :8] = random.standard_normal(8)
        tokens = random.integers(4096, size=(audio_frames, 7)) + 128266 + 4096 * np.arange(7)
        yield {
            "whisper_features": wrap(features),
            "snac_tokens": wrap(tokens.reshape(-1)),
            "text": f"Question {number}?",
            "answer": f"Answer {number}.",
        }


def save_with_torch(path: Path, count: int, frames: int) -> None:
    import torch

    torch.save(list(samples(count, frames, torch.from_numpy)), path)


def save_in_a_stream(path: Path, count: int, frames: int) -> None:
    """`torch.save` would need the whole set in memory."""
    from shipworthy.dataset.formats.reader import Reader
    from shipworthy.dataset.formats.tensors import from_numpy
    from shipworthy.dataset.formats.writer import SampleWriter

    with SampleWriter(path) as file:
        for sample in samples(count, frames, from_numpy):
            file.add(sample, Reader())


def make(save: Callable[[Path, int, int], None], path: Path, count: int, frames: int) -> None:
    """In a process of its own, since a child's peak memory starts from its parent's."""
    if shutil.disk_usage(path.parent).free < 1.2 * count * frames * WIDTH * 2:
        sys.exit(f"{path.parent} has too little free space.")
    maker = multiprocessing.Process(target=save, args=(path, count, frames))
    maker.start()
    maker.join()
    if maker.exitcode:
        sys.exit(f"{path} could not be made.")
    with path.open("rb") as file:
        os.fsync(file.fileno())


def run(*command: str | Path, cap_mb: int | None = None) -> Run:
    def limit() -> None:
        if cap_mb:
            resource.setrlimit(resource.RLIMIT_DATA, (cap_mb * 10**6, cap_mb * 10**6))

    # OpenBLAS reserves a buffer for each core, which is never touched but counts against the cap.
    environment = {**os.environ, "OPENBLAS_NUM_THREADS": "1"} if cap_mb else None
    started = time.perf_counter()
    child = subprocess.Popen(command, stdout=subprocess.PIPE, preexec_fn=limit, env=environment)
    output = child.stdout.read() if child.stdout else b""
    _, status, usage = os.wait4(child.pid, 0)
    seconds = time.perf_counter() - started
    child.returncode = os.waitstatus_to_exitcode(status)
    if child.returncode:
        sys.exit(f"{command[0]} exited with {child.returncode}: {output.decode()}")
    return Run(seconds, usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024) / 1e6, output)


def check(path: Path, count: int, cap_mb: int | None = None) -> Run:
    command = Path(sys.executable).with_name("shipworthy")
    done = run(command, "dataset", path, "--json", cap_mb=cap_mb)
    if json.loads(done.output)["checks"][0]["metrics"]["valid"] != count:
        sys.exit(f"Not all {count} samples of {path} were found valid.")
    return done


def row(what: str, measured: str, target: str = "", met: bool | None = None) -> None:
    print(f"| {what} | {measured} | {target} | {'' if met is None else 'yes' if met else 'NO'} |")
    sys.stdout.flush()


def compare(label: str, path: Path, count: int, repeats: int) -> Run:
    """The best of so many runs of each, taken in turns."""
    rounds = [
        (
            run(sys.executable, "-c", RAW_READ, path),
            run(sys.executable, "-c", USUAL, path),
            check(path, count),
        )
        for _ in range(repeats)
    ]
    raw, usual, ours = (min(runs) for runs in zip(*rounds, strict=True))
    ratio = usual.seconds / ours.seconds
    row(
        f"{label}: speed against `torch.load`, `isnan` and `isinf`",
        f"{ratio:.1f}× ({ours.seconds:.2f} s against {usual.seconds:.2f} s)",
        f"at least {SPEED_UP}×",
        ratio >= SPEED_UP,
    )
    row(
        f"{label}: time against a raw read",
        f"{ours.seconds / raw.seconds:.1f}× ({ours.seconds:.2f} s against {raw.seconds:.2f} s)",
    )
    row(
        f"{label}: peak memory against `torch.load`",
        f"{ours.megabytes / usual.megabytes:.2f}× "
        f"({ours.megabytes:.0f} MB against {usual.megabytes:.0f} MB)",
    )
    return ours


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--gigabytes", type=float, default=1.5, help="size of the large file")
    parser.add_argument("--small-samples", type=int, default=100_000)
    parser.add_argument("--repeats", type=int, default=2)
    parser.add_argument("--ten-times", action="store_true", help="also check 10 times the size")
    options = parser.parse_args()
    count = round(options.gigabytes * 1e9 / LARGE_SAMPLE_BYTES)
    label = f"{options.gigabytes:g} GB"

    print("| Speech dataset | Measured | Target | Met |\n|---|---|---|---|")
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "samples.pt")
        make(save_with_torch, path, count, LARGE_FRAMES)
        large = compare(label, path, count, options.repeats)
        under = large.megabytes < MEMORY_MB
        row(f"{label}: peak memory", f"{large.megabytes:.0f} MB", f"under {MEMORY_MB} MB", under)

        make(save_with_torch, path, options.small_samples, SMALL_FRAMES)
        small = options.small_samples
        compare(f"{small:,} small samples", path, small, options.repeats)

        if options.ten_times:
            path.unlink()
            make(save_in_a_stream, path, 10 * count, LARGE_FRAMES)
            huge = check(path, 10 * count, cap_mb=MEMORY_MB)
            row(
                f"{10 * options.gigabytes:g} GB under a memory cap: peak memory against {label}",
                f"{huge.megabytes / large.megabytes:.2f}× ({huge.megabytes:.0f} MB, "
                f"in {huge.seconds:.1f} s)",
                f"passes under a cap of {MEMORY_MB} MB",
                huge.megabytes < MEMORY_MB,
            )


if __name__ == "__main__":
    main()
