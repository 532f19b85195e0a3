"""Run steps in this process, without Snakemake: the same code, records and reruns."""

import importlib
import runpy
from collections.abc import Iterable
from pathlib import Path

from shipworthy.core.graph import complete, must_run
from shipworthy.core.layout import OWN_MEMO, WORKFLOW, remove_verdict
from shipworthy.core.runner import Work, execute, limit_threads
from shipworthy.core.steps import Record, Step
from shipworthy.core.store import Store


def run_steps(steps: Iterable[Step], results: Path) -> dict[str, Record]:
    """Run those of the steps that must run, and give every step's record by folder."""
    graph = complete(steps)
    memo = results / OWN_MEMO
    memo.mkdir(parents=True, exist_ok=True)
    for folder in must_run(graph, Store(results, memo)):
        remove_verdict(results)
        execute(graph[folder], _work(graph[folder]), Store(results, memo), limit_threads())
    store = Store(results, memo)
    return {folder: record for folder in graph if (record := store.record(folder))}


def _work(step: Step) -> Work:
    if step.module.endswith(".py"):
        work: Work = runpy.run_path(str(WORKFLOW / step.module))["run"]
    else:
        work = importlib.import_module(step.module).run
    return work
