"""What every format gives: its samples, a batch at a time."""

from collections.abc import Collection
from dataclasses import dataclass
from typing import Any, Literal

from shipworthy.dataset.formats.reader import Reader
from shipworthy.dataset.formats.tensors import Storage, Unreadable, describe

Format = Literal["zip", "zip without checksums", "legacy", "parquet"]


@dataclass(frozen=True)
class Batch:
    """One save of a `.pt` file, or some rows of a table."""

    samples: list[Any]
    reader: Reader
    format: Format
    storages: Collection[Storage] = ()
    reaches: float = 1.0
    """How far into the file this batch ends, from 0 to 1."""
    later_samples: int | None = None
    """How many samples follow, where the format says so without their being read."""


def samples_of(saved: Any) -> list[Any]:
    if type(saved) is not list:
        raise Unreadable(f"holds {describe(saved)}, not a list of samples.")
    return saved
