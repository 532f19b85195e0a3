"""Writes docs/findings.md from the finding codes, and the summary's schema from its model."""

from collections.abc import Iterator
from pathlib import Path

from shipworthy.cli.catalog import codes_by_domain
from shipworthy.core.layout import WORKFLOW
from shipworthy.release.document import schema_json

TITLES = {
    "coreml": "Core ML",
    "tokenizer": "Tokenizers",
    "rl": "RL runs",
    "corpus": "Corpora",
    "dataset": "Speech datasets",
    "release": "Cross-checks",
    "any": "Any check",
}
INTRODUCTION = """\
# Findings

An `error` fails its check; a `warning` or an `info` does not. The severity here is the usual one: a
fault within a configured tolerance is a warning. `shipworthy explain CODE` prints one entry.

<!-- `make docs` writes this page from each domain's `codes` module. -->"""


def generated_files() -> dict[Path, str]:
    return {
        WORKFLOW / "docs" / "findings.md": "\n".join(_findings_page()) + "\n",
        WORKFLOW / "docs" / "summary.schema.json": schema_json(),
    }


def _findings_page() -> Iterator[str]:
    yield INTRODUCTION
    for domain, codes in codes_by_domain().items():
        yield f"\n## {TITLES[domain]}\n"
        yield "| Code | Severity | Meaning | To mend it |\n|---|---|---|---|"
        for code in codes:
            cells = (f"`{code.name}`", code.severity, code.meaning, code.fix)
            yield "| " + " | ".join(cell.replace("|", "\\|") for cell in cells) + " |"


if __name__ == "__main__":
    for path, text in generated_files().items():
        path.write_text(text, "utf-8")
