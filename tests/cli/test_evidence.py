import json
import shutil
from pathlib import Path

from tests.release.stage import Stage

PACKAGE = "models/m/fp16/convert/m.mlpackage"


def release(folder, error):
    stage = Stage(Path(folder))
    stage.package("fp16", 20, error)
    stage.summary(folder)


def test_verify_exits_by_what_it_finds(shipworthy):
    release("results", 0.001)
    shutil.copytree(f"results/{PACKAGE}", "App.mlpackage")
    result = shipworthy("verify", "--file", "App.mlpackage")
    assert (result.exit_code, "OK App.mlpackage" in result.stdout) == (0, True)
    assert shipworthy("verify", "--file", "App.mlpackage", "--file", "typo").exit_code == 1

    Path("results/summary.md").write_text("edited")
    result = shipworthy("verify", "results", "--file", "App.mlpackage")
    assert result.exit_code == 1
    assert "changed  summary.md" in result.stdout and "DO NOT SHIP App.mlpackage" in result.stdout
    assert json.loads(shipworthy("verify", "--json").stdout)["changed"] == ["summary.md"]
    assert shipworthy("verify", "nowhere").exit_code == 2


def test_verify_says_that_intact_results_are_of_a_failed_release(shipworthy):
    release("results", 0.5)
    assert "The verdict on results is FAIL." in shipworthy("verify").stdout
    assert shipworthy("verify", "--file", f"results/{PACKAGE}").exit_code == 1


def test_diff_exits_with_1_on_a_regression_alone(shipworthy):
    release("v1", 0.001)
    release("v2", 0.5)
    worse = shipworthy("diff", "v1", "v2/summary.json")
    assert worse.exit_code == 1
    assert "regression  coreml/m/fp16  max_probability_error: 0.001 → 0.5" in worse.stdout
    better = shipworthy("diff", "v2", "v1", "--json")
    assert better.exit_code == 0
    assert {change["kind"] for change in json.loads(better.stdout)["changes"]} == {"better"}


def test_diff_refuses_what_is_no_summary(shipworthy):
    release("v1", 0.001)
    Path("other.json").write_text("{}")
    for other, cause in (("other.json", "is not a summary"), ("typo", "cannot be read")):
        result = shipworthy("diff", "v1", other)
        assert (result.exit_code, cause in result.stderr) == (2, True)
