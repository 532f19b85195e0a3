"""The step that judges a tokenizer: what the sweep found, less what the config allows."""

from collections.abc import Iterator, Mapping

from shipworthy.core.findings import Check, Finding, NotChecked
from shipworthy.core.job import Job
from shipworthy.core.runner import main
from shipworthy.core.steps import Result
from shipworthy.tokenizer import codes
from shipworthy.tokenizer.exhibits import exhibits
from shipworthy.tokenizer.measured import Measurement
from shipworthy.tokenizer.plan import MENDED
from shipworthy.tokenizer.settings import Thresholds


def run(job: Job) -> Result:
    allow = job.settings(Thresholds).allow
    sweep, repair, mended = job.need("sweep"), job.need("repair"), None
    measurement = Measurement.load(job.folder_of(sweep))
    findings = list(apply_allowances(measurement.findings, allow))
    not_checked = [*measurement.not_checked, *_hidden(measurement, allow)]
    details = measurement.details | {"allowed": allow}
    if repair and measurement.faults():
        if cause := job.record_of(repair).cause:
            not_checked.append(NotChecked(what="a corrected export", why=cause))
        else:
            folder = job.folder_of(repair)
            mended, path = Measurement.load(folder), (folder / MENDED).as_posix()
            findings.append(_mended(path, mended))
            details["mended"] = {
                "path": path,
                "remaining": mended.faults(),
                "metrics": mended.metrics,
            }
    check = Check.judge(
        job.check_id,
        findings,
        evaluated=measurement.metrics["inputs"],
        metrics=measurement.metrics,
        not_checked=not_checked,
        details=details,
    )
    facts = job.record_of(sweep).result.facts
    return Result(check=check, exhibits=list(exhibits(measurement, mended)), facts=facts)


def apply_allowances(findings: list[Finding], allow: Mapping[str, str]) -> Iterator[Finding]:
    for finding in findings:
        if reason := allow.get(finding.code):
            yield finding.model_copy(
                update={
                    "severity": "info" if finding.severity == "info" else "warning",
                    "message": f"Allowed: {reason.removesuffix('.')}. {finding.message}",
                    "where": finding.where | {"allowed": reason},
                }
            )
        else:
            yield finding
    for code in sorted(allow.keys() - {finding.code for finding in findings}):
        yield codes.ALLOW_UNUSED.finding(f"`allow` names {code}, which was not found.", code=code)


def _hidden(measurement: Measurement, allow: Mapping[str, str]) -> Iterator[NotChecked]:
    for code, count in measurement.unsplit.items():
        if code in allow:
            yield NotChecked(
                what=f"other faults in {count:,} long inputs",
                why=f"they already differ by {code}, which is allowed",
            )


def _mended(path: str, mended: Measurement) -> Finding:
    remaining = mended.faults()
    outcome = f"still has {', '.join(remaining)}" if remaining else "has no error"
    message = f"The corrected export in {path} {outcome}."
    return codes.MENDED_EXPORT.finding(message, path=path, remaining=remaining)


if __name__ == "__main__":
    main(run)
