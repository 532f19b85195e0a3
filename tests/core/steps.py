"""A step that measures and one that judges, for tests of what runs them."""

from shipworthy.core.findings import Check
from shipworthy.core.graph import complete, must_run
from shipworthy.core.runner import execute
from shipworthy.core.steps import Result, Source, Step
from shipworthy.core.store import Store


def step(folder, **fields):
    return Step(folder=folder, module="none", env="fetch", domain="core", **fields)


MEASURE = step("a/measure", sources=(Source(name="in.txt"),), deliverables=("*.out",))
JUDGE = step("a", needs=("a/measure",), check="kind/a")
GRAPH = complete([JUDGE, MEASURE])


def measure(job):
    (job.folder / "copy.out").write_text(job.read("in.txt").read_text())


def judge(job):
    return Result(check=Check.judge(job.check_id, [], evaluated=1))


def run_both(first=measure):
    return execute(MEASURE, first, Store()), execute(JUDGE, judge, Store())


def reason(**options):
    """Why the step that measures must run, if it must."""
    return must_run(GRAPH, Store(), **options).get("a/measure")
