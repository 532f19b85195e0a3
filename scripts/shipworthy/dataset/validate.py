"""The step that reads one file of a dataset."""

from pathlib import Path

from shipworthy.core.job import Job
from shipworthy.core.runner import main
from shipworthy.dataset.plan import MEASURES
from shipworthy.dataset.scan import scan_file
from shipworthy.dataset.settings import Layout


def run(job: Job) -> None:
    (source,) = job.step.sources
    scan_file(Path(source.name), job.settings(Layout)).save(job.folder / MEASURES)


if __name__ == "__main__":
    main(run)
