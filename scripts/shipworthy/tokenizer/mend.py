"""The step that writes a corrected export when the user's differs, and sweeps that one too."""

from shipworthy.core.files import write_atomically
from shipworthy.core.job import Job
from shipworthy.core.runner import main
from shipworthy.tokenizer.measurement import Measurement
from shipworthy.tokenizer.plan import MEASUREMENT, MENDED


def run(job: Job) -> None:
    swept = job.folder_of(job.step.needs[0]) / MEASUREMENT
    before = Measurement.model_validate_json(swept.read_bytes())
    if not before.faults():
        return
    # Imported late: most exports need no repair, and transformers takes seconds to load.
    from shipworthy.tokenizer.repair import write_repair
    from shipworthy.tokenizer.subject import Subject, rare_collections

    with rare_collections():
        subject = Subject(job)
        export = subject.open(subject.exported)
        reference = subject.reference(export)
        write_repair(reference, export, before.faults(), job.folder / MENDED)
        del export  # A large vocabulary takes half a gigabyte.
        after = subject.measure(reference, subject.open(job.folder / MENDED))
    write_atomically(job.folder / MEASUREMENT, after.model_dump_json(indent=1) + "\n")


if __name__ == "__main__":
    main(run)
