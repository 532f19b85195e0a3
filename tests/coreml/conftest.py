import gc

import pytest

from tests.coreml import tiny


@pytest.fixture(autouse=True, scope="package")
def off_a_mac():
    """These tests hold the same on a Mac. Those of the native path say that they are on one."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("shipworthy.coreml.comparison.mac.is_mac", lambda: False)
        yield


@pytest.fixture(autouse=True)
def quick_collections():
    """coremltools collects garbage in each conversion, which would walk all of torch every time."""
    gc.freeze()
    yield
    gc.unfreeze()


@pytest.fixture(scope="session")
def bert(tmp_path_factory):
    """The folder of a two-layer classifier."""
    folder = tmp_path_factory.mktemp("bert")
    labels = {"id2label": {0: "Negative", 1: "Neutral", 2: "Positive"}}
    tiny.checkpoint(folder, "BertForSequenceClassification", num_hidden_layers=2, **labels)
    return str(folder)
