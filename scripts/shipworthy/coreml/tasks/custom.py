"""Any module, with its cases, from a function of the user's."""

import hashlib
import inspect
import random
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
import torch

from shipworthy.core.errors import CannotCheck, cause_of
from shipworthy.core.findings import NotChecked
from shipworthy.coreml.cases import Array, Arrays, Case
from shipworthy.coreml.measured import CaseInfo, Skipped
from shipworthy.coreml.settings import CaseSettings
from shipworthy.coreml.tasks.case_files import MAX_CASES
from shipworthy.coreml.tasks.task import Layout, Shapes, Task

MAX_PROBES = 16
JITTER = 0.05


class Custom(Task):
    reading = "tensors"

    def __init__(self, function: Callable[..., Any], name: str, reads: Sequence[Path] = ()) -> None:
        super().__init__()
        self._name = name
        self.module, given = _call(function, name, reads)
        self._by_name = isinstance(given[0], Mapping)
        self._cases = [self._arrays(index, case) for index, case in enumerate(given)]
        self.inputs = list(self._cases[0])
        for index, case in enumerate(self._cases):
            if set(case) != set(self.inputs):
                raise CannotCheck(
                    f"Case {index} of {name} has the inputs {list(case)}, but case 0 {self.inputs}."
                )
        self.weights_sha256 = _sha256_weights(self.module)
        self.outputs = list(self._run("case 0", self._cases[0]))
        if not reads:
            what = "Hub models that the function loads, and files that it reads unseen"
            why = "`reads` lists none, so a change to one reruns nothing"
            self.not_checked.append(NotChecked(what=what, why=why))

    def layout(self, length: int, max_options: int) -> Layout:
        return Layout([_shapes(self._cases[0])])

    def probes(self, layout: Layout) -> Iterator[Case | Skipped]:
        """Jittered copies of the cases; where nothing can be jittered, every other case."""
        draw = np.random.default_rng(0)
        fitting = [case for case in self._cases if _shapes(case) == layout.shapes[0]]
        # Those with the largest values are the likeliest to overflow.
        fitting.sort(
            key=lambda case: -max(np.abs(a, dtype=float).max(initial=0) for a in case.values())
        )
        jitters = any(_continuous(array) for case in fitting for array in case.values())
        for index, case in enumerate(fitting[:: 1 if jitters else 2][:MAX_PROBES]):
            jittered = {
                name: (array * draw.uniform(1 - JITTER, 1 + JITTER, array.shape)).astype(
                    array.dtype
                )
                if _continuous(array)
                else array
                for name, array in case.items()
            }
            yield self._case(f"probe {index}", jittered, built_in=True)

    def cases(self, layout: Layout, settings: CaseSettings) -> Iterator[Case | Skipped]:
        for index, case in enumerate(self._cases):
            if _fits(_shapes(case), layout):
                yield self._case(f"case {index}", case, built_in=False)
            else:
                why = f"its shapes are {_shapes(case)}, and the package takes {layout.shapes[0]}"
                yield Skipped(name=f"case {index}", built_in=False, why=why)
        given = [_shapes(case) for case in self._cases]
        if any(_fits(shapes, layout) for shapes in given):
            for shapes in layout.shapes:
                if shapes not in given:
                    yield self._resized(shapes)

    def wrapper(self) -> torch.nn.Module:
        dtypes = [torch.from_numpy(self._cases[0][name]).dtype for name in self.inputs]
        return Flat(self.module, self.inputs if self._by_name else None, dtypes)

    def _arrays(self, index: int, case: Any) -> Arrays:
        if not isinstance(case, Mapping):
            values = case if isinstance(case, tuple | list) else (case,)
            parameters = inspect.signature(self.module.forward).parameters.values()
            names = [p.name for p in parameters if p.kind == p.POSITIONAL_OR_KEYWORD]
            names += [f"input_{place}" for place in range(len(names), len(values))]
            case = dict(zip(names, values, strict=False))
        if not case or not all(isinstance(v, torch.Tensor | np.ndarray) for v in case.values()):
            raise CannotCheck(
                f"Case {index} of {self._name} is not a tensor, or a tuple or dictionary of them."
            )
        return {name: _array(value) for name, value in case.items()}

    def _run(self, name: str, inputs: Arrays) -> Arrays:
        # Copies, since a module may write to its inputs.
        tensors = {key: torch.tensor(inputs[key]) for key in self.inputs}
        try:
            result = self.module(**tensors) if self._by_name else self.module(*tensors.values())
        except Exception as error:
            raise CannotCheck(
                f"The module of {self._name} fails on {name}: {cause_of(error)}"
            ) from error
        if not (outputs := named_tensors(result)):
            raise CannotCheck(f"The module of {self._name} returns no tensor.")
        return {f"{k}_out" if k in self.inputs else k: _array(v) for k, v in outputs.items()}

    def _case(self, name: str, inputs: Arrays, built_in: bool) -> Case:
        return Case(CaseInfo(name=name, built_in=built_in), inputs, self._run(name, inputs))

    def _resized(self, shapes: Shapes) -> Case | Skipped:
        """The first case, cropped or tiled to a shape of the package that no case has."""
        name = f"shape {', '.join(str(list(shape)) for shape in shapes.values())}"
        inputs = {}
        for key, array in self._cases[0].items():
            sizes = zip(shapes[key], array.shape, strict=False)
            places = [np.arange(wanted) % size for wanted, size in sizes]
            inputs[key] = array[np.ix_(*places)] if places else array
        try:
            return self._case(name, inputs, built_in=True)
        except CannotCheck as error:
            return Skipped(name=name, built_in=True, why=str(error).removesuffix("."))


def _call(
    function: Callable[..., Any], name: str, reads: Sequence[Path]
) -> tuple[torch.nn.Module, list[Any]]:
    # Export and reference call the function apart, and must get the same module.
    random.seed(0)
    np.random.seed(0)
    torch.manual_seed(0)
    try:
        with torch.enable_grad():
            result = function(*reads)
            paired = isinstance(result, tuple | list) and len(result) == 2
            if not (paired and isinstance(result[0], torch.nn.Module)):
                raise CannotCheck("it must return a torch module and a list of cases.")
            module, cases = result
            if isinstance(cases, Mapping | torch.Tensor | np.ndarray):
                raise CannotCheck("its cases must be a list, even if there is only one.")
            cases = list(islice(cases, MAX_CASES + 1))
    except Exception as error:
        raise CannotCheck(f"{name} failed: {cause_of(error)}") from error
    if not 0 < len(cases) <= MAX_CASES:
        raise CannotCheck(f"{name} must give between 1 and {MAX_CASES:,} cases.")
    return module.float().eval().requires_grad_(False), cases


def named_tensors(value: Any, name: str = "output") -> dict[str, torch.Tensor]:
    """The tensors in a module's result, under names that Core ML accepts."""
    if isinstance(value, torch.Tensor):
        return {name: value}
    parts: list[tuple[str, Any]] = []
    if isinstance(value, Mapping) or hasattr(value, "_asdict"):
        items = value.items() if isinstance(value, Mapping) else value._asdict().items()
        prefix = "" if name == "output" else f"{name}_"
        parts = [(re.sub(r"\W|^(?=\d)", "_", f"{prefix}{k}", flags=re.ASCII), v) for k, v in items]
    elif isinstance(value, tuple | list):
        parts = [(f"{name}_{place}", part) for place, part in enumerate(value)]
    return {k: v for key, part in parts for k, v in named_tensors(part, key).items()}


def _array(value: torch.Tensor | Array) -> Array:
    tensor = torch.as_tensor(value).detach().cpu()
    return (tensor.float() if tensor.is_floating_point() else tensor).numpy().copy()


def _continuous(array: Array) -> bool:
    """Whole numbers in a float tensor may be a mask or indices, which jitter would spoil."""
    return array.dtype.kind == "f" and bool((array != np.round(array)).any())


def _shapes(inputs: Arrays) -> Shapes:
    """Core ML has no scalar inputs, and takes one as a list of one."""
    return {name: array.shape or (1,) for name, array in inputs.items()}


def _fits(shapes: Shapes, layout: Layout) -> bool:
    def fits(name: str, shape: tuple[int, ...]) -> bool:
        if bounds := layout.ranges.get(name):
            pairs = zip(shape, bounds, strict=False)
            return len(shape) == len(bounds) and all(a <= size <= b for size, (a, b) in pairs)
        return any(shape == known[name] for known in layout.shapes)

    return all(fits(name, shape) for name, shape in shapes.items())


def _sha256_weights(module: torch.nn.Module) -> str:
    digest = hashlib.sha256()
    for tensor in module.state_dict().values():
        if isinstance(tensor, torch.Tensor):
            digest.update(_array(tensor).tobytes())
    return digest.hexdigest()


class Flat(torch.nn.Module):
    """Takes the types that Core ML has, by position, and returns a flat tuple."""

    def __init__(
        self, model: torch.nn.Module, names: list[str] | None, dtypes: list[torch.dtype]
    ) -> None:
        super().__init__()
        self.model, self.names, self.dtypes = model, names, dtypes

    def forward(self, *inputs: torch.Tensor) -> tuple[torch.Tensor, ...]:
        # Copies, since Core ML refuses a program that writes to its inputs.
        tensors = [x.to(dtype).clone() for x, dtype in zip(inputs, self.dtypes, strict=True)]
        if self.names is None:
            return tuple(named_tensors(self.model(*tensors)).values())
        named = dict(zip(self.names, tensors, strict=True))
        return tuple(named_tensors(self.model(**named)).values())
