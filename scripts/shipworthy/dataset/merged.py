"""The measures of all a dataset's files as one table, in which samples count straight through."""

from collections.abc import Mapping, Sequence

import numpy as np
from numpy.typing import NDArray

from shipworthy.dataset.measures import Measures
from shipworthy.dataset.parts import Part
from shipworthy.dataset.settings import Layout

NO_SPLIT = -1


class Merged:
    """`rows` holds the checked samples: with `max_samples`, the first so many of the whole set."""

    def __init__(self, parts: Sequence[Part], measures: Mapping[str, Measures], layout: Layout):
        self.parts = parts
        self.layout = layout
        self.names = layout.fields
        self.measures = [measures[part.path] for part in parts]
        self.samples = sum(measured.samples for measured in self.measures)
        ends = np.cumsum([len(measured.rows) for measured in self.measures])
        self.bounds = np.minimum([0, *ends], layout.max_samples or ends[-1])
        """Where each file's rows begin, and where the last one's end."""
        self.checked = np.diff(self.bounds)
        self.rows = np.concatenate(
            [m.rows[:count] for m, count in zip(self.measures, self.checked, strict=True)]
        )
        self.file_of = np.repeat(np.arange(len(parts)), self.checked)
        self.splits = list(dict.fromkeys(part.split for part in parts if part.split))
        numbers = [self.splits.index(part.split) if part.split else NO_SPLIT for part in parts]
        self.split_of = np.array(numbers)[self.file_of]
        self.frames = self.rows["tokens"] // layout.frame_size
        self.frames[self.rows["tokens"] < 0] = -1

    def place(self, row: int) -> tuple[Part, int]:
        """The file that holds a row, and the sample's number within it."""
        file = self.file_of[row]
        return self.parts[file], int(row - self.bounds[file])

    def name(self, row: int) -> str:
        part, sample = self.place(row)
        return f"sample {sample} of {part.path}"

    def code_counts(self) -> NDArray[np.int64]:
        counts = np.zeros((self.layout.frame_size, self.layout.codebook_size), np.int64)
        for measured, checked in zip(self.measures, self.checked, strict=True):
            if checked:
                counts += measured.code_counts
        return counts
