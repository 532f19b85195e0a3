"""Where things are: the workflow's own files, and those of a run."""

from pathlib import Path

PACKAGE = Path(__file__).resolve().parents[1]
# A wheel carries the workflow inside the package; a checkout has it two folders up.
WORKFLOW = PACKAGE / "_workflow" if (PACKAGE / "_workflow").is_dir() else PACKAGE.parents[1]

RESULTS = Path("results")
STATE = Path(".snakemake", "shipworthy")
RECORD = "step.json"
# The digest memo of a run without Snakemake. It also marks the folder around it as results.
OWN_MEMO = ".digests"
TOP_FILES = ("summary.json", "summary.md", "report.html", "junit.xml", "SHA256SUMS")
STATEMENT = "statement.intoto.json"


def remove_verdict(results: Path = RESULTS) -> None:
    """Remove the last run's verdict, so that it cannot be taken for this one's."""
    for name in (*TOP_FILES, STATEMENT):
        (results / name).unlink(missing_ok=True)
