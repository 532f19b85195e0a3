import pytest

from tests.workflow.project import Project, corpus


@pytest.fixture
def project(tmp_path):
    """A folder with one good corpus, not yet run."""
    project = Project(tmp_path / "my project", config={"corpora": {"a": corpus("a.jsonl")}})
    project.write_rows("a.jsonl")
    return project
