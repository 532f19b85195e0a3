import pytest

from tests.anywhere.cluster import slurm
from tests.workflow.project import Project


@pytest.fixture(scope="session")
def example(tmp_path_factory):
    """A clean local run of the example, which every other way to run it is held to."""
    project = Project(tmp_path_factory.mktemp("example"))
    project.env["TZ"] = "Etc/GMT+12"
    project.first = project.run()
    assert project.first.status == 0
    return project


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    with slurm(tmp_path_factory.mktemp("slurm")) as cluster:
        yield cluster
