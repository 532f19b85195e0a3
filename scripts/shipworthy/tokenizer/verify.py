"""The step that judges a tokenizer: what the sweep found, less what the config allows."""

from collections.abc import Iterator, Mapping
from pathlib import Path

from shipworthy.core.errors import CannotCheck
from shipworthy.core.exhibits import MAX_TABLE_ROWS, Exhibit, Table
from shipworthy.core.findings import Check, Finding, NotChecked
from shipworthy.core.job import Job
from shipworthy.core.layout import RESULTS
from shipworthy.core.runner import main
from shipworthy.core.steps import Result
from shipworthy.tokenizer import codes
from shipworthy.tokenizer.measurement import Measurement
from shipworthy.tokenizer.plan import MEASUREMENT, MENDED
from shipworthy.tokenizer.settings import JudgeSettings


def run(job: Job) -> Result:
    allow = job.settings(JudgeSettings).allow
    sweep, *repairs = job.step.needs
    if cause := job.record_of(sweep).cause:
        raise CannotCheck(cause)
    measurement = _read(job.folder_of(sweep))
    findings = list(apply_allowances(measurement.findings, allow))
    not_checked = [*measurement.not_checked, *_hidden(measurement, allow)]
    details = measurement.details | {"allowed": allow}
    exhibits = [*_differences("Token differences", measurement), _families(measurement)]
    for repair in repairs if measurement.faults() else []:
        if cause := job.record_of(repair).cause:
            not_checked.append(NotChecked(what="a corrected export", why=cause))
            continue
        mended, path = _read(job.folder_of(repair)), (RESULTS / repair / MENDED).as_posix()
        findings.append(_mended(path, mended))
        details["mended"] = {"path": path, "remaining": mended.faults(), "metrics": mended.metrics}
        exhibits += _differences("Differences that remain in the corrected export", mended)
    check = Check.judge(
        job.check_id,
        findings,
        evaluated=measurement.metrics["inputs"],
        metrics=measurement.metrics,
        not_checked=not_checked,
        details=details,
    )
    return Result(check=check, exhibits=exhibits, facts=job.record_of(sweep).result.facts)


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


def _read(folder: Path) -> Measurement:
    return Measurement.model_validate_json((folder / MEASUREMENT).read_bytes())


def _mended(path: str, mended: Measurement) -> Finding:
    remaining = mended.faults()
    outcome = f"still has {', '.join(remaining)}" if remaining else "has no error"
    message = f"The corrected export in {path} {outcome}."
    return codes.MENDED_EXPORT.finding(message, path=path, remaining=remaining)


def _differences(title: str, measurement: Measurement) -> Iterator[Exhibit]:
    rows = [
        [
            one.code,
            one.input,
            one.training,
            one.exported,
            f"{one.compared}; {' and '.join(one.loaders)}",
            ": ".join(filter(None, (one.stage, one.setting))),
        ]
        for one in measurement.counterexamples
    ]
    if rows:
        yield Table(
            title=title,
            columns=["Cause", "Input", "Training", "Export", "Compared", "Look at"],
            rows=rows[:MAX_TABLE_ROWS],
            verbatim=["Input", "Training", "Export"],
            note="The shortest inputs found for each cause. Invisible characters are escaped.",
        )


def _families(measurement: Measurement) -> Exhibit:
    return Table(
        title="Inputs compared",
        columns=["Family", "Texts", "Differing", "Warnings"],
        rows=[[f.name, f.texts, f.differing, f.warned] for f in measurement.families if f.texts],
        note="The large families pack up to 128 inputs into one text.",
    )


if __name__ == "__main__":
    main(run)
