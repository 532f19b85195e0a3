"""The step that compares an export with its reference, and writes down what it finds."""

from shipworthy.core.files import write_atomically
from shipworthy.core.job import Job
from shipworthy.core.runner import main
from shipworthy.tokenizer.plan import MEASUREMENT
from shipworthy.tokenizer.subject import Subject


def run(job: Job) -> None:
    subject = Subject(job)
    export = subject.open(subject.exported)
    measurement = subject.measure(subject.reference(export), export)
    write_atomically(job.folder / MEASUREMENT, measurement.model_dump_json(indent=1) + "\n")


if __name__ == "__main__":
    main(run)
