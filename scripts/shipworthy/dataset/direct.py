"""Check a dataset in this process: the steps' own code, without hashing or records."""

import os
from collections.abc import Callable
from pathlib import Path

from shipworthy.core.errors import CannotCheck, cause_of
from shipworthy.core.findings import Check, Finding
from shipworthy.dataset.measures import Measures
from shipworthy.dataset.merged import Merged
from shipworthy.dataset.parts import find_parts
from shipworthy.dataset.scan import scan_file
from shipworthy.dataset.settings import DatasetSettings
from shipworthy.dataset.verdict import give_verdict


def check_dataset(
    settings: DatasetSettings,
    *,
    name: str = "dataset",
    threads: int = 1,
    progress: Callable[[int, int], None] | None = None,
    on_problem: Callable[[Finding], None] | None = None,
) -> Check:
    """Check a dataset, and write nothing: clean shards come from the steps of `plan`.

    `threads` is an upper bound; one keeps up with the disk. `progress` is given the bytes done and
    the bytes in all. `on_problem` is given every problem in order, once all files are read.
    """
    if settings.write_clean:
        raise ValueError("check_dataset writes nothing: run the steps of `plan` for write_clean.")
    parts = find_parts(settings)
    sizes = {p.path: os.path.getsize(p.path) if os.path.isfile(p.path) else 0 for p in parts}
    total, done, checked = sum(sizes.values()), 0, 0
    measures: dict[str, Measures] = {}

    def advance(share: float) -> None:
        if progress:
            progress(done + int(share * sizes[path]), total)

    for path, size in sizes.items():
        # Past `max_samples`, a file is opened only to count its samples.
        enough = settings.max_samples is not None and checked >= settings.max_samples
        layout = settings.model_copy(update={"max_samples": 1}) if enough else settings
        try:
            measures[path] = scan_file(Path(path), layout, advance)
        except (CannotCheck, MemoryError) as error:
            measures[path] = Measures.unreadable(cause_of(error))
        advance(1)
        done += size
        checked += len(measures[path].rows)
    verdict = give_verdict(f"dataset/{name}", Merged(parts, measures, settings), settings)
    if on_problem:
        for problem in verdict.problems:
            on_problem(problem.finding())
    return verdict.check
