import re
import subprocess
import sys
from collections import Counter

import pytest

from shipworthy.cli.catalog import MODULES, codes_by_domain
from shipworthy.cli.reference import generated_files
from shipworthy.core.layout import PACKAGE


def test_the_findings_page_and_the_schema_are_current():
    stale = [p.name for p, text in generated_files().items() if p.read_text("utf-8") != text]
    assert not stale, "Run `make docs`."


def test_every_code_is_in_the_catalog_under_a_name_of_its_own():
    names = Counter(code.name for codes in codes_by_domain().values() for code in codes)
    assert [name for name, count in names.items() if count > 1] == []
    assert [name for name in names if not re.fullmatch(r"[a-z0-9]+(-[a-z0-9]+)*", name)] == []
    defining = {
        ".".join(file.relative_to(PACKAGE.parent).with_suffix("").parts)
        for file in PACKAGE.rglob("*.py")
        if re.search(r"\bCode\(", file.read_text("utf-8"))
    }
    assert defining == set(MODULES.values())


def test_explain_gives_the_meaning_and_the_cure(shipworthy):
    result = shipworthy("explain", "Checkpoint_Not_From_Run")
    assert result.exit_code == 0
    assert "checkpoint-not-from-run (release, error)" in result.stdout
    assert "To mend it: Set `checkpoint`" in result.stdout
    assert "fp16-overflow" in shipworthy("explain").stdout


def test_explain_suggests_the_nearest_code(shipworthy):
    result = shipworthy("explain", "fp16-overflw")
    assert result.exit_code == 2
    assert "Did you mean 'fp16-overflow'?" in result.stderr


@pytest.mark.parametrize("words", [["--help"], ["coreml", "--help"]])
def test_help_imports_nothing_slow(words):
    command = [sys.executable, "-X", "importtime", "-m", "shipworthy.cli", *words]
    result = subprocess.run(command, capture_output=True, text=True, check=True)
    imported = set(re.findall(r"\| +(\w+)$", result.stderr, re.MULTILINE))
    assert "typer" in imported and "Usage: shipworthy" in result.stdout
    assert not imported & {"numpy", "snakemake", "torch", "rich", "yaml", "jinja2"}
