"""The step `judge_rollouts`: apply the thresholds, and give the verdict and the result."""

import csv
import json
import shutil
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from shipworthy.core.errors import CannotCheck
from shipworthy.core.findings import Check, Finding
from shipworthy.core.job import Job
from shipworthy.core.runner import main
from shipworthy.core.steps import Result
from shipworthy.rl import codes
from shipworthy.rl.curves import Point
from shipworthy.rl.exhibits import exhibits
from shipworthy.rl.freshness import GAPS, Gaps, check_policy, mean_gap
from shipworthy.rl.measured import HELD_OUT, MEASURED, Measured
from shipworthy.rl.notes import collect
from shipworthy.rl.paired import gate_status

LIMITS = (
    "Shaped reward is not success: only the strict evaluation shows whether tasks were solved.",
    "This is one run with one seed.",
    "The interval describes these items; it does not cover sampling noise or other seeds.",
    "The audit shows that the records agree. It does not say that the model is fit for release.",
)


def judge(
    check_id: str,
    measured: Measured,
    gaps: Gaps,
    max_accuracy_drop: float,
    max_logprob_gap: float | None = None,
    cause: str | None = None,
) -> Result:
    gates = {
        name: {
            **gate,
            "max_accuracy_drop": max_accuracy_drop,
            "status": gate_status(gate["accuracy_delta"], max_accuracy_drop),
        }
        for name, gate in measured.gates.items()
    }
    findings, skipped = collect([*_regressions(gates), *check_policy(gaps, max_logprob_gap)])
    check = Check.judge(
        check_id,
        [*measured.findings, *findings],
        evaluated=measured.metrics.get("rollouts", 0),
        metrics=measured.metrics | _gate_metrics(gates) | _gap_metrics(gaps),
        not_checked=[*measured.not_checked, *skipped],
        details={"release_eligible": False, "gates": gates, **measured.details, "limits": LIMITS},
        cause=measured.cause or cause,
    )
    return Result(check=check, exhibits=exhibits(measured, gates, gaps), facts=measured.facts)


def _regressions(gates: dict[str, dict[str, Any]]) -> Iterator[Finding]:
    for name, gate in gates.items():
        if gate["status"] == "regression":
            yield codes.REGRESSION.finding(
                f"On {name} the candidate has {gate['candidate_correct']} of {gate['items']} right "
                f"and the baseline {gate['baseline_correct']}: a drop of "
                f"{-gate['accuracy_delta']:.3g}, where {gate['max_accuracy_drop']:g} is allowed.",
                gate=name,
            )


def _gate_metrics(gates: dict[str, dict[str, Any]]) -> dict[str, float]:
    metrics = {}
    for name, gate in gates.items():
        prefix = "" if name == "success" else f"{name}_"
        for side in ("baseline", "candidate"):
            metrics[f"{prefix}{side}_accuracy"] = gate[f"{side}_correct"] / gate["items"]
        metrics |= {prefix + key: gate[key] for key in ("accuracy_delta", "mcnemar_p")}
    return metrics


def _gap_metrics(gaps: Gaps) -> dict[str, float]:
    if not gaps.rollouts:
        return {}
    return {
        "rescored_rollouts": len(gaps.rollouts),
        "mean_logprob_gap": mean_gap(gaps.rollouts),
        "max_logprob_gap": max(rollout.claimed.largest for rollout in gaps.rollouts),
    }


def _write_curve(path: Path, curve: list[Point]) -> None:
    with path.open("w", newline="") as file:
        writer = csv.DictWriter(file, list(Point.model_fields), lineterminator="\n")
        writer.writeheader()
        writer.writerows(point.model_dump() for point in curve)


def run(job: Job) -> Result:
    settings, audit, rescore = (
        job.step.settings,
        *(f"{job.step.folder}/{s}" for s in ("audit", "rescore")),
    )
    if cause := job.record_of(audit).cause:
        raise CannotCheck(cause)
    measured = Measured.model_validate_json((job.folder_of(audit) / MEASURED).read_bytes())
    if rescore not in job.step.needs:
        pilot = settings["format"] == "pilot"
        gaps = Gaps(
            skipped="`rescore_rollouts` is 0." if pilot else "These logs name no checkpoints."
        )
    elif cause := job.record_of(rescore).cause:
        gaps = Gaps(skipped=cause)
    else:
        gaps = Gaps.model_validate_json((job.folder_of(rescore) / GAPS).read_bytes())
    limits = settings["max_accuracy_drop"], settings["max_logprob_gap"]
    result = judge(job.check_id, measured, gaps, *limits, cause=cause)
    verdict = result.model_dump(mode="json")["check"]
    details = verdict.pop("details")
    (job.folder / "audit.json").write_text(json.dumps(verdict | details, indent=1) + "\n")
    _write_curve(job.folder / "steps.csv", measured.curve)
    if measured.facts.held_out:
        shutil.copyfile(job.folder_of(audit) / HELD_OUT, job.folder / HELD_OUT)
    return result


if __name__ == "__main__":
    main(run)
