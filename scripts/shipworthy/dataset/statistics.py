"""What a dataset is like: its statistics, over the valid samples."""

from typing import Any

from numpy.typing import NDArray

from shipworthy.core.facts import Facts
from shipworthy.dataset.checks import Mask
from shipworthy.dataset.formats.tensors import DTYPES
from shipworthy.dataset.measured import OFFSET, RAW
from shipworthy.dataset.merged import Merged
from shipworthy.dataset.settings import Thresholds

FIGURES = ("min", "max", "mean", "std")


def quantities(data: Merged, limits: Thresholds) -> dict[str, NDArray[Any]]:
    """Per sample. A negative value stands for none."""
    return {
        "feature_length": data.rows["feature_length"],
        "tokens": data.rows["tokens"],
        "frames": data.frames,
        "duration_seconds": data.frames * limits.frame_seconds,
        "text_length": data.rows["text_length"],
        "answer_length": data.rows["answer_length"],
    }


def statistics(data: Merged, limits: Thresholds, valid: Mask) -> dict[str, dict[str, float]]:
    found = {}
    for name, all_values in quantities(data, limits).items():
        if len(values := all_values[valid & (all_values >= 0)]):
            figures = (getattr(values, figure)().item() for figure in FIGURES)
            found[name] = dict(zip(FIGURES, (round(value, 6) for value in figures), strict=True))
    return found


def optional_fields(data: Merged) -> dict[str, int]:
    """How many of the checked samples have each."""
    names = data.names
    columns = {
        names.text: "text_length",
        names.answer: "answer_length",
        names.text_tokens: "text_tokens",
        names.alignments: "words",
    }
    return {field: int((data.rows[column] >= 0).sum()) for field, column in columns.items()}


def example(data: Merged, valid: Mask) -> dict[str, Any] | None:
    """The shapes and dtypes of the first valid sample."""
    whole = valid & (data.rows["feature_length"] > 0) & (data.rows["tokens"] > 0)
    if not whole.any():
        return None
    first, dtypes = int(whole.argmax()), list(DTYPES)
    (part, sample), row = data.place(first), data.rows[first]
    features = [row["feature_length"], data.layout.feature_dim]
    tensors = {
        data.names.features: {"shape": features, "dtype": dtypes[row["feature_dtype"]]},
        data.names.audio_tokens: {"shape": [row["tokens"]], "dtype": dtypes[row["audio_dtype"]]},
    }
    return {"file": part.path, "sample": sample, "fields": tensors}


def token_form(data: Merged) -> str | None:
    forms = [n for n, form in (("raw", RAW), ("offset", OFFSET)) if form in data.rows["style"]]
    return "mixed" if len(forms) > 1 else next(iter(forms), None)


def facts(data: Merged) -> Facts:
    """Over invalid samples too: they are still in the files that a model was trained on."""
    text, audio = (int(data.rows[name].max(initial=-1)) for name in ("highest_id", "highest_token"))
    return Facts(
        max_text_token=text if text >= 0 else None, max_audio_token=audio if audio >= 0 else None
    )
