import hashlib
import json
import re
import subprocess

import pytest
from hypothesis import given
from hypothesis import strategies as st
from junitparser import Error, Failure, JUnitXml, Skipped
from markdown_it import MarkdownIt

from shipworthy.core.findings import NotChecked
from shipworthy.release import markdown
from tests.release.stage import DOUBT, FAULT

HOSTILE = (
    "<script>x</script> | *a* _b_ `c` [d](e) ![f](g) &amp; ]]> \x00\x1b\ufffe\ud800\n# h ~~i~~"
)


def mixed(stage):
    stage.package("fp16", 20, 0.001)
    stage.package("int4", 5, 0.5, optional=True)
    stage.check("rl/doubted", DOUBT.finding("Hm."))


def test_junit_counts_each_outcome_and_keeps_text(stage):
    mixed(stage)
    stage.check("rl/failed", FAULT.finding(HOSTILE))
    stage.check("rl/broken", judged={"cause": "No file."})
    stage.not_checked = (NotChecked(what="a link", why="Not declared."),)
    stage.summary(HOSTILE)

    (suite,) = JUnitXml.fromfile("results/junit.xml")
    assert (suite.tests, suite.failures, suite.errors, suite.skipped) == (6, 1, 1, 2)
    outcomes = {case.name: case.result for case in suite}
    assert {name: [type(r) for r in results] for name, results in outcomes.items()} == {
        "coreml/m/fp16": [],
        "coreml/m/int4": [Skipped],
        "rl/doubted": [],
        "rl/failed": [Failure],
        "rl/broken": [Error],
        "a link": [Skipped],
    }
    assert "<script>x</script>" in outcomes["rl/failed"][0].text


@given(st.text("\\`*_[]()<>|&~$#!-+.:/=\"' \nab1é;", max_size=30))
def test_any_text_in_a_markdown_cell_renders_as_itself(text):
    page = markdown.table(["A", "B"], [[markdown.text(text), "end"]])
    cells = [t for t in MarkdownIt().enable(["table", "strikethrough"]).parse(page) if t.children]
    *own, last = cells[2:]
    assert last.content == "end"
    assert {child.type for cell in own for child in cell.children} <= {"text"}
    rendered = "".join(child.content for cell in own for child in cell.children)
    assert rendered.replace("\xa0", " ") == re.sub("\n+", " ", text).strip()


def test_markdown_makes_no_markup_link_or_mention_of_users_text(stage):
    stage.check("rl/a", FAULT.finding(f"{HOSTILE} @team http://a.example", key=HOSTILE))
    stage.summary(HOSTILE)
    page = stage.text("summary.md")
    html = MarkdownIt().enable(["table", "strikethrough"]).render(page)
    assert not any(tag in html for tag in ("<script", "<a ", "<img", "<em>", "<s>"))
    assert html.count("<h1>") == 1
    assert "@team" not in page and "http://" not in page


def test_markdown_fits_a_pull_request_comment(stage):
    stage.check(
        "rl/a", *(FAULT.finding("x" * 900).model_copy(update={"code": f"c{i}"}) for i in range(200))
    )
    stage.summary()
    assert 50_000 < len(stage.text("summary.md")) < 65_536


@pytest.mark.parametrize("name", ["plain.csv", "a b é.csv", "back\\slash", "line\nbreak"])
def test_sha256sum_accepts_the_sums_and_refuses_an_edit(stage, name):
    stage.check("rl/a", files={name: b"x"})
    stage.summary()
    command = {"args": ["sha256sum", "--strict", "-c", "SHA256SUMS"], "cwd": "results"}
    assert subprocess.run(**command, capture_output=True, check=True).stdout.count(b": OK") == 6
    (stage.results / "rl/a" / name).write_text("y")
    assert subprocess.run(**command, capture_output=True).returncode == 1


def test_a_passing_statement_covers_no_package_that_failed(stage):
    mixed(stage)
    stage.summary()
    statement = json.loads(stage.text("statement.intoto.json"))
    assert statement["_type"] == "https://in-toto.io/Statement/v1"
    subjects = {s["name"]: s["digest"]["sha256"] for s in statement["subject"]}
    assert {"summary.json", "models/m/fp16/convert/m.mlpackage/weight.bin"} <= set(subjects)
    assert not any("int4" in name for name in subjects)
    for name, digest in subjects.items():
        assert hashlib.sha256((stage.results / name).read_bytes()).hexdigest() == digest
    assert (
        statement["predicate"].items()
        >= {
            "result": "PASSED",
            "passedTests": ["coreml/m/fp16"],
            "warnedTests": ["rl/doubted"],
            "failedTests": [],
        }.items()
    )


def test_the_statement_of_a_release_that_could_not_be_checked_says_failed(stage):
    stage.check("rl/broken", judged={"cause": "No file."})
    stage.summary()
    predicate = json.loads(stage.text("statement.intoto.json"))["predicate"]
    assert (predicate["result"], predicate["failedTests"]) == ("FAILED", ["rl/broken"])
