"""Cases with their tensors, and the folder that holds them. They are read one at a time."""

import hashlib
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from shipworthy.coreml.measured import CaseInfo, CaseList

Array = NDArray[Any]
Arrays = dict[str, Array]


@dataclass(frozen=True)
class Case:
    """Inputs as a package takes them. Expected outputs hold no batch and no padding."""

    info: CaseInfo
    inputs: Arrays
    expected: Arrays


def sha256_arrays(arrays: Mapping[str, Array]) -> str:
    digest = hashlib.sha256()
    for name, array in sorted(arrays.items()):
        digest.update(f"{name} {array.dtype} {array.shape}\n".encode())
        digest.update(array.tobytes())
    return digest.hexdigest()


def save_case(folder: Path, index: int, case: Case) -> None:
    arrays: dict[str, Any] = {f"in.{name}": array for name, array in case.inputs.items()}
    arrays |= {f"out.{name}": array for name, array in case.expected.items()}
    (folder / "cases").mkdir(exist_ok=True)
    np.savez(folder / "cases" / f"{index}.npz", **arrays)


class CaseStore:
    """The cases in the folder of an export or reference step."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self.list = CaseList.load(folder)

    def __len__(self) -> int:
        return len(self.list.cases)

    def inputs(self, index: int) -> Arrays:
        """Without the expected outputs, which may be a thousand times as large."""
        with np.load(self._folder / "cases" / f"{index}.npz") as file:
            return {name: file[f"in.{name}"] for name in self.list.inputs}

    def __getitem__(self, index: int) -> Case:
        with np.load(self._folder / "cases" / f"{index}.npz") as file:
            expected = {k.removeprefix("out."): file[k] for k in file if k.startswith("out.")}
        return Case(self.list.cases[index], self.inputs(index), expected)

    def __iter__(self) -> Iterator[Case]:
        return (self[index] for index in range(len(self)))
