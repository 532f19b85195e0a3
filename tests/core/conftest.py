import pytest


@pytest.fixture
def folder(tmp_path, monkeypatch):
    """The working folder, with the source of `tests.core.steps`."""
    (folder := tmp_path / "project").mkdir()
    monkeypatch.chdir(folder)
    (folder / "in.txt").write_text("text")
    return folder
