"""What every task provides."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

import torch

from shipworthy.core.findings import NotChecked
from shipworthy.coreml.cases import Case
from shipworthy.coreml.measured import Reading, Skipped
from shipworthy.coreml.settings import CaseSettings

Shapes = dict[str, tuple[int, ...]]
"""The shape of each input in one call of a package."""


@dataclass(frozen=True)
class Layout:
    """The shapes that cases must take."""

    shapes: list[Shapes]
    """Each is tried. The first is the package's default."""
    masked: bool = True
    """False where a package has no attention mask and takes each text at its own length."""
    ranges: dict[str, tuple[tuple[int, int], ...]] = field(default_factory=dict)
    """For inputs that take any shape within bounds: the bounds of each axis."""


class Task(ABC):
    """A loaded checkpoint. Cases come with the eager model's outputs, which no wrapper touches."""

    reading: Reading
    inputs: list[str]
    outputs: list[str]
    folder: Path | None = None
    tokenizer_folder: Path | None = None
    embedding_rows: int | None = None
    longest: int | None = None
    """The most tokens that the model has positions for."""
    pooling: str | None = None
    weights_sha256: str | None = None

    def __init__(self) -> None:
        self.not_checked: list[NotChecked] = []

    @abstractmethod
    def layout(self, length: int, max_options: int) -> Layout:
        """The one shape of a package that is converted here."""

    @abstractmethod
    def probes(self, layout: Layout) -> Iterator[Case | Skipped]:
        """The cases that check the export and guide a repair. No verdict on a package uses them."""

    @abstractmethod
    def cases(self, layout: Layout, settings: CaseSettings) -> Iterator[Case | Skipped]:
        """The built-in cases and the user's."""

    @abstractmethod
    def wrapper(self) -> torch.nn.Module:
        """The module to export. It may change the model, so no case is made after it."""
