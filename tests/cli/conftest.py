import pytest
from typer.testing import CliRunner

from shipworthy.cli import app


@pytest.fixture
def shipworthy(tmp_path, monkeypatch):
    """Runs the command in this process, in an empty folder with a space in its name."""
    (tmp_path / "my project").mkdir()
    monkeypatch.chdir(tmp_path / "my project")
    return lambda *words: CliRunner().invoke(app, list(map(str, words)), catch_exceptions=False)
