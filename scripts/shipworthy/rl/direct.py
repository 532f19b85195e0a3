"""The check as one call, for use from Python."""

from pathlib import Path

from shipworthy.core.direct import run_checks
from shipworthy.core.findings import Check
from shipworthy.rl.plan import plan
from shipworthy.rl.settings import RunSettings


def check_run(
    settings: RunSettings, *, name: str = "main", results: str | Path | None = None
) -> Check:
    """Audit a run. `audit.json` and `steps.csv` are kept only in a `results` folder."""
    return run_checks(lambda: plan(name, settings), results)[0]
