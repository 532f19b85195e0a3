import pytest
from pydantic import ValidationError

from shipworthy.dataset import DatasetSettings


@pytest.mark.parametrize(
    ("size", "width"),
    [
        ("tiny", 384),
        ("base.en", 512),
        ("Small", 768),
        ("medium", 1024),
        ("large-v3", 1280),
        ("large-v3-turbo", 1280),
    ],
)
def test_a_whisper_size_sets_the_width(size, width):
    settings = DatasetSettings(path="a.pt", whisper=size)
    assert settings.feature_dim == width
    assert DatasetSettings(**settings.model_dump()) == settings


@pytest.mark.parametrize(
    ("values", "message"),
    [
        ({"path": None}, "either 'path' or 'splits'"),
        ({"splits": {"train": "b.pt"}}, "either 'path' or 'splits'"),
        ({"whisper": "tiny", "feature_dim": 1280}, "width 384"),
        ({"whisper": "huge"}, "'tiny', 'base'"),
        ({"severities": {"duplicate-samples": "error"}}, "Did you mean 'duplicate-sample'"),
        ({"fields": {"text": "answer"}}, "both called 'answer'"),
        ({"max_invalid_fraction": 1}, "less than 1"),
        ({"max_samples": 0}, "greater than or equal to 1"),
        ({"min_characters_per_second": 50}, "must be below"),
    ],
)
def test_settings_that_cannot_be_meant_are_refused(values, message):
    with pytest.raises(ValidationError, match=message):
        DatasetSettings(**{"path": "a.pt", **values})
