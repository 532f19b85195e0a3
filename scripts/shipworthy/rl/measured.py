"""What the audit hands to the judge: all but the verdicts that a threshold decides."""

from typing import Any

from shipworthy.core.facts import Facts
from shipworthy.core.findings import Finding, NotChecked
from shipworthy.core.values import Fields, Model
from shipworthy.rl.curves import Point

MEASURED = "measured.json"
HELD_OUT = "held-out.jsonl"


class Measured(Model):
    findings: tuple[Finding, ...]
    not_checked: tuple[NotChecked, ...]
    cause: str | None = None
    """Why a part of the audit could not run."""
    metrics: Fields = {}
    curve: list[Point] = []
    length_unit: str = "tokens"
    gates: dict[str, dict[str, Any]] = {}
    """The paired statistics of `success` and `retention`, recomputed."""
    details: Fields = {}
    facts: Facts = Facts()
