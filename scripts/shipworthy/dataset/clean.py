"""Copy a dataset's valid samples into new shards, split by split."""

from collections.abc import Iterator
from itertools import groupby, islice
from pathlib import Path
from typing import Any

from shipworthy.core.errors import CannotCheck
from shipworthy.dataset.checks import Mask
from shipworthy.dataset.formats.files import read_batches
from shipworthy.dataset.formats.reader import Reader
from shipworthy.dataset.formats.tensors import Unreadable
from shipworthy.dataset.formats.writer import SampleWriter
from shipworthy.dataset.merged import Merged


def write_clean(data: Merged, valid: Mask, folder: Path, shard_bytes: int) -> None:
    """Samples keep their order. Those that `max_samples` left unchecked are left out."""
    folder.mkdir()
    for split, files in groupby(range(len(data.parts)), lambda file: data.parts[file].split):
        samples = (sample for file in files for sample in _valid_samples(data, valid, file))
        for number, first in enumerate(samples):
            with SampleWriter(folder / f"{split or 'shard'}-{number:05d}.pt") as shard:
                following: tuple[str, Any, Reader] | None = first
                while following:
                    _add(shard, *following)
                    following = next(samples, None) if shard.size < shard_bytes else None


def _valid_samples(data: Merged, valid: Mask, file: int) -> Iterator[tuple[str, Any, Reader]]:
    keep = valid[data.bounds[file] : data.bounds[file + 1]]
    path = data.parts[file].path
    samples = ((s, batch.reader) for batch in read_batches(Path(path)) for s in batch.samples)
    try:
        for index, (sample, reader) in enumerate(islice(samples, len(keep))):
            if keep[index]:
                yield f"Sample {index} of {path}", sample, reader
    except Unreadable as error:
        raise CannotCheck(f"{path} {error}") from error


def _add(shard: SampleWriter, name: str, sample: Any, reader: Reader) -> None:
    try:
        shard.add(sample, reader)
    except Unreadable as error:
        raise CannotCheck(f"{name} cannot be copied to a clean shard, as it {error}") from error
