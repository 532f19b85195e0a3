import pytest
from huggingface_hub import constants

from shipworthy.core.errors import CannotCheck
from shipworthy.core.sources import locate

COMMIT = "a" * 40


@pytest.fixture
def cache(tmp_path, monkeypatch):
    """A model cache that holds `org/name`, and no network."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(constants, "HF_HUB_CACHE", str(tmp_path / "hub"))
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", True)
    repo = tmp_path / "hub" / "models--org--name"
    (repo / "refs").mkdir(parents=True)
    (repo / "refs" / "main").write_text(COMMIT)
    (repo / "snapshots" / COMMIT).mkdir(parents=True)
    for name in ("config.json", "model.safetensors"):
        (repo / "snapshots" / COMMIT / name).write_text("{}")


@pytest.mark.parametrize("name", ["org/name", "org/name@main", f"org/name@{COMMIT}"])
def test_a_cached_source_works_offline_and_gives_its_commit(cache, name):
    located = locate(name)
    assert located.commit == COMMIT
    assert located.path / "model.safetensors" in located.watched


def test_a_tokenizer_does_not_depend_on_the_weights_beside_it(cache):
    assert [path.name for path in locate("org/name", weights=False).watched] == [
        "config.json",
        "main",
    ]


def test_a_local_path_wins(cache, tmp_path):
    (tmp_path / "org" / "name").mkdir(parents=True)
    assert locate("org/name").commit is None


def test_no_network_and_no_cache_is_one_sentence(cache):
    with pytest.raises(CannotCheck, match=r"^org/other is not a local path or in the model cache"):
        locate("org/other")
