"""Measure the summary, the report, the leak scan and the command line against their targets."""

import argparse
import random
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import chdir
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

from shipworthy.core.direct import run_steps
from shipworthy.core.overlap import fingerprint
from shipworthy.core.store import Store
from shipworthy.release.contamination import HeldOut
from shipworthy.release.scan_for_leaks import check_contamination
from shipworthy.workflow.config import parse_config
from shipworthy.workflow.plan import plan_release

ITEMS = 1000
PLANTED = 10
Row = tuple[str, str, str, str, bool]


def seconds(*words: str, stdin: str = "") -> float:
    """The best of five runs of a Python process."""
    times = []
    for _ in range(5):
        start = time.perf_counter()
        subprocess.run(
            [sys.executable, *words], input=stdin, text=True, check=True, capture_output=True
        )
        times.append(time.perf_counter() - start)
    return min(times)


def sentences(count: int, length: int, seed: int) -> list[str]:
    generator = random.Random(seed)
    words = [f"w{number}" for number in range(20_000)]
    return [" ".join(generator.choices(words, k=length)) + "." for _ in range(count)]


def starts() -> Iterator[Row]:
    python, help = seconds("-c", "pass"), seconds("-m", "shipworthy.cli", "--help")
    yield (
        "`shipworthy --help`",
        f"{help:.2f} s",
        f"{help / python:.1f} × a bare Python",
        "0.5 s",
        help < 0.5,
    )


def summary(rows: int) -> Iterator[Row]:
    texts = sentences(rows, 12, seed=0)
    texts[::10] = ["spam " * 40] * len(texts[::10])
    pq.write_table(pa.table({"text": texts}), "rows.parquet")
    corpus = {"path": "rows.parquet", "model": None, "min_coherence": 0.3}
    plan = plan_release(parse_config({"corpora": {"rows": corpus}}))
    run_steps(plan.steps.values(), Store().results)
    took = seconds("-m", "shipworthy.release.summary", stdin=plan.model_dump_json())
    imports = seconds("-c", "import jinja2; from pydantic import BaseModel")
    yield (
        "the summary step",
        f"{took:.2f} s",
        f"{took / imports:.1f} × importing its libraries",
        "1 s",
        took < 1,
    )
    size, data = Path("results/report.html").stat().st_size, Path("rows.parquet").stat().st_size
    ratio = f"{size / data:.4f} × the corpus"
    yield f"`report.html`, {rows:,} rows", f"{size / 1e6:.2f} MB", ratio, "5 MB", size < 5e6


def scan(rows: int) -> Iterator[Row]:
    items, texts = sentences(ITEMS, 60, seed=1), sentences(rows, 100, seed=2)
    texts[-PLANTED:] = items[:PLANTED]
    pq.write_table(pa.table({"row": range(rows), "text": texts}), "kept.parquet")
    prints = [fingerprint("test", str(number), item) for number, item in enumerate(items)]
    start = time.process_time()
    check = check_contamination("x", HeldOut(prints), {"rows": Path("kept.parquet")}, Path("leaks"))
    ours, start = time.process_time() - start, time.process_time()
    runs = {run for item in items for run in plain_runs(item)}
    plain_found = sum(not runs.isdisjoint(plain_runs(text)) for text in texts)
    plain, found = time.process_time() - start, check.metrics["leaked_items"]
    yield (
        f"the leak scan, {rows:,} rows of 100 words",
        f"{ours:.1f} s, {found} leaks found",
        f"{ours / plain:.2f} × a set of 13-word strings",
        f"all {PLANTED} leaks",
        found == plain_found == PLANTED,
    )


def plain_runs(text: str) -> list[str]:
    words = text.lower().split()
    return [" ".join(words[start : start + 13]) for start in range(len(words) - 12)]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=1_000_000, help="rows behind the report")
    parser.add_argument("--scan-rows", type=int, default=50_000, help="rows to search for leaks")
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder, chdir(folder):
        rows = [*starts(), *summary(args.rows), *scan(args.scan_rows)]
    print("| What | Measured | Against the baseline | Target | Met |\n|---|---|---|---|---|")
    for *cells, met in rows:
        print(f"| {' | '.join(cells)} | {'yes' if met else 'NO'} |")


if __name__ == "__main__":
    main()
