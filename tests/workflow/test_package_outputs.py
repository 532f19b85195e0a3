from tests.workflow.project import ROOT, edit_in_secret


def test_an_edit_inside_a_package_reruns_its_conversion_and_what_follows(project):
    model = {"task": "custom", "checkpoint": f"{ROOT}/examples/overflowing_norm.py:build"}
    project.config = {"models": {"m": model | {"variants": ["fp32"]}}}
    first = project.run()
    assert first.status == 0
    (program,) = (project / "results").rglob("model.mlmodel")
    edit_in_secret(program, b"main", b"MAIN")
    run = project.run()
    assert run.ran == {"models/m/fp32/convert", "models/m/fp32/compare", "models/m/fp32"}
    assert (run.status, run.summary["outputs"]) == (0, first.summary["outputs"])
