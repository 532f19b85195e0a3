"""The step that holds a package's measurements to the thresholds."""

from shipworthy.core.errors import CannotCheck
from shipworthy.core.findings import Check
from shipworthy.core.job import Job
from shipworthy.core.runner import main
from shipworthy.core.steps import Result
from shipworthy.coreml.plan import folder_of, needs_by_kind
from shipworthy.coreml.records import CaseList, Conversion, Evidence, Export, Measurement
from shipworthy.coreml.settings import JudgeStep
from shipworthy.coreml.verdict import metrics
from shipworthy.coreml.verdict.checks import CHECKS
from shipworthy.coreml.verdict.diagnosis import cause_of_failure, explain
from shipworthy.coreml.verdict.dossier import Dossier
from shipworthy.coreml.verdict.figures import exhibits


def run(job: Job) -> Result:
    kinds = needs_by_kind(job.step)
    converted = "convert" in kinds
    dossier = Dossier(
        limits=job.settings(JudgeStep),
        cases=CaseList.load(folder_of(job, "reference")),
        measurement=Measurement.load(folder_of(job, "compare")),
        evidence=Evidence.load(folder_of(job, "device")) if "device" in kinds else None,
        export=Export.load(folder_of(job, "export")) if converted else None,
        probes=CaseList.load(folder_of(job, "export")) if converted else None,
        conversion=Conversion.load(folder_of(job, "convert")) if converted else None,
    )
    return Result(check=judge(job.check_id, dossier), exhibits=list(exhibits(dossier)))


def judge(check_id: str, dossier: Dossier) -> Check:
    if dossier.probes and dossier.probes.weights_sha256 != dossier.cases.weights_sha256:
        raise CannotCheck(
            "The function gave a module with other weights on its second call: load or seed them."
        )
    cause = cause_of_failure(dossier)
    findings = [finding for check in CHECKS for finding in check(dossier)]
    return Check.judge(
        check_id,
        [*findings, *explain(dossier, cause)],
        evaluated=sum(len(run.scores) for run in dossier.runs),
        metrics=metrics.metrics(dossier),
        not_checked=metrics.not_checked(dossier),
        details={**metrics.details(dossier), "diagnosis": cause},
        cause=None if dossier.runs else dossier.measurement.executor_cause,
    )


if __name__ == "__main__":
    main(run)
