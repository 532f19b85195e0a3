from functools import partial

import pytest

from tests.corpus.corpora import run_corpus


@pytest.fixture
def check(tmp_path):
    return partial(run_corpus, tmp_path / "results")


@pytest.fixture(scope="session")
def tiny(tmp_path_factory):
    from tests.corpus.models import save_model

    return save_model(tmp_path_factory.mktemp("tiny"))


@pytest.fixture(scope="session")
def reference(tiny):
    from tests.corpus.models import Reference

    return Reference(tiny)
