"""Load a package, and predict with it."""

import os
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import torch

from shipworthy.core.errors import CannotCheck
from shipworthy.coreml.executor.attention import split_attention
from shipworthy.coreml.executor.block import Mode, Observer, Rounding, Runner
from shipworthy.coreml.executor.constants import Constants
from shipworthy.coreml.executor.dtypes import Array, hold, narrow
from shipworthy.coreml.executor.features import Feature, check_inputs, read_feature
from shipworthy.coreml.executor.graph import Op, read_block
from shipworthy.coreml.executor.ops import SUPPORTED_OPS
from shipworthy.coreml.executor.package import Package, open_package

# The iOS release that brought each version of the ops.
_OPSETS = {"CoreML5": 15, "CoreML6": 16, "CoreML7": 17, "CoreML8": 18, "CoreML9": 26}


class Program:
    """The default function of a package, with its weights in memory."""

    def __init__(self, package: Package) -> None:
        function = package.model.mlProgram.functions[_default_function(package.model)]
        if function.opset not in _OPSETS:
            raise CannotCheck(
                f"{package.path.name} uses the op set {function.opset!r}, which the reference "
                "executor does not know; compare this package on macOS."
            )
        if function.opset not in function.block_specializations:
            raise ValueError(f"it has no ops for {function.opset}")
        body = function.block_specializations[function.opset]
        _refuse_unsupported(package.path.name, body)
        self.inputs, self.outputs = _features(package.model)
        self._block = read_block(package, body, function.inputs, {})
        if {each.name for each in self.inputs} != {each.name for each in self._block.inputs}:
            raise ValueError("the inputs that it describes are not those of its program")
        if not self.outputs or {each.name for each in self.outputs} - set(self._block.outputs):
            raise ValueError("the outputs that it describes are not those of its program")
        self.ops: tuple[Op, ...] = tuple(self._block.all_ops())
        self._constants = Constants(self._block)
        opset = _OPSETS[function.opset]
        self._op_by_op = self._fastest = Runner(self._block, self._constants, opset)
        rewritten = split_attention(self._block, self._constants)
        if rewritten is not self._block:
            self._fastest = Runner(rewritten, self._constants, opset)

    def constant(self, name: str) -> Array:
        """The value of an output of a constant op, read again from the package."""
        return self._constants.array(name)

    def predict(
        self,
        inputs: Mapping[str, Any],
        *,
        rounding: Rounding = True,
        observe: Observer | None = None,
    ) -> dict[str, Array]:
        """The outputs by name, as float32 or int32 arrays.

        Without `rounding`, no input or result is rounded to fp16; weights stay as they are stored.
        A function in its place says for each op whether to round its results.
        `observe` is called after each op but the constants.
        """
        arrays = check_inputs(self.inputs, self._block.inputs, inputs)
        runner = self._op_by_op if observe is not None or callable(rounding) else self._fastest
        with torch.inference_mode():
            arguments = []
            for variable in self._block.inputs:
                value = hold(arrays[variable.name]).to(variable.dtype.held)
                exact = variable.dtype.is_float and not rounding
                arguments.append(value if exact else narrow(value, variable.dtype))
            results = runner.run({}, Mode(rounding, observe), *arguments)
        by_name = dict(zip(self._block.outputs, results, strict=True))
        # A result may be a view of a weight, which the caller must not be able to change.
        return {each.name: by_name[each.name].numpy().copy() for each in self.outputs}


def describe(path: str | os.PathLike[str]) -> tuple[tuple[Feature, ...], tuple[Feature, ...]]:
    """A package's inputs and outputs. No weight is read, and it may hold any op."""
    package = open_package(Path(path))
    with _reporting_damage(package):
        return _features(package.model)


def load(path: str | os.PathLike[str]) -> Program:
    """Read a saved `.mlpackage`. Raises `CannotCheck`, with the cause, if it cannot be run."""
    package = open_package(Path(path))
    with _reporting_damage(package):
        return Program(package)


@contextmanager
def _reporting_damage(package: Package) -> Iterator[None]:
    try:
        yield
    except (ValueError, IndexError, TypeError, ArithmeticError) as error:
        raise CannotCheck(
            f"{package.path.name} is damaged ({error}); convert the package again."
        ) from error


def _default_function(model: Any) -> str:
    name: str = model.description.defaultFunctionName or "main"
    if name not in model.mlProgram.functions:
        raise ValueError(f"its program has no function {name}")
    return name


def _features(model: Any) -> tuple[tuple[Feature, ...], tuple[Feature, ...]]:
    described = {each.name: each for each in model.description.functions}
    function = described.get(_default_function(model), model.description)
    return tuple(map(read_feature, function.input)), tuple(map(read_feature, function.output))


def _op_types(block: Any) -> Iterator[str]:
    for operation in block.operations:
        yield operation.type
        for nested in operation.blocks:
            yield from _op_types(nested)


def _refuse_unsupported(name: str, block: Any) -> None:
    if missing := sorted(set(_op_types(block)) - SUPPORTED_OPS):
        raise CannotCheck(
            f"The reference executor does not support {', '.join(missing)}, which {name} uses; "
            "compare this package on macOS."
        )
