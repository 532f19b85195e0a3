"""What a dataset is like: its statistics and histograms, over the valid samples."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from shipworthy.core.exhibits import Chart, Series, Table
from shipworthy.core.facts import Facts
from shipworthy.dataset.checks import Mask
from shipworthy.dataset.formats.tensors import DTYPES
from shipworthy.dataset.measures import OFFSET, RAW
from shipworthy.dataset.merged import NO_SPLIT, Merged
from shipworthy.dataset.settings import Limits

MAX_BINS = 40
# More colours than this cannot be told apart.
MAX_SERIES = 6
FIGURES = ("min", "max", "mean", "std")


def quantities(data: Merged, limits: Limits) -> dict[str, NDArray[Any]]:
    """Per sample. A negative value stands for none."""
    return {
        "feature_length": data.rows["feature_length"],
        "tokens": data.rows["tokens"],
        "frames": data.frames,
        "duration_seconds": data.frames * limits.frame_seconds,
        "text_length": data.rows["text_length"],
        "answer_length": data.rows["answer_length"],
    }


def statistics(data: Merged, limits: Limits, valid: Mask) -> dict[str, dict[str, float]]:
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


def exhibits(data: Merged, limits: Limits, valid: Mask) -> list[Table | Chart]:
    figures = statistics(data, limits, valid)
    if not figures:
        return []
    rows = [[name.replace("_", " "), *values.values()] for name, values in figures.items()]
    charts = (
        _histogram(data, valid, "Feature length", "frames", data.rows["feature_length"], 1),
        _histogram(data, valid, "Answer duration", "seconds", data.frames, limits.frame_seconds),
    )
    table = Table(title="Valid samples", columns=["", *FIGURES], rows=rows)
    return [*filter(None, charts), table]


def _histogram(
    data: Merged, valid: Mask, title: str, unit: str, counts: NDArray[Any], scale: float
) -> Chart | None:
    """Each bin holds the same number of whole frames, so that no bin is high by rounding alone."""
    shown = valid & (counts >= 0)
    if not shown.any():
        return None
    low, high = int(counts[shown].min()), int(counts[shown].max()) + 1
    width = -(-(high - low) // MAX_BINS)
    edges = np.arange(low, high + width, width)
    groups = {"samples": shown}
    if 1 < len(data.splits) < MAX_SERIES:
        named = [*enumerate(data.splits), (NO_SPLIT, "no split")]
        groups = {name: shown & (data.split_of == number) for number, name in named}
    bounds = np.round(edges * scale, 6).tolist()
    series = [
        Series(name=name, x=bounds, y=np.histogram(counts[group], edges)[0].tolist())
        for name, group in groups.items()
        if group.any()
    ]
    return Chart(kind="histogram", title=title, x_label=unit, y_label="samples", series=series)
