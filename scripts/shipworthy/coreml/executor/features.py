"""What a package takes and gives, and whether an array is one that it takes."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from shipworthy.core.errors import CannotCheck
from shipworthy.coreml.executor.dtypes import Array
from shipworthy.coreml.executor.graph import Variable

# Keyed by ArrayFeatureType.ArrayDataType of FeatureTypes.proto.
_DTYPES = {65552: "float16", 65568: "float32", 65600: "float64", 131080: "int8", 131104: "int32"}


@dataclass(frozen=True)
class Feature:
    """One input or output."""

    name: str
    dtype: str
    """numpy's name for it."""
    shape: tuple[int, ...]
    """The default shape. It is empty for an output whose shape follows the input's."""
    enumerated_shapes: tuple[tuple[int, ...], ...] = ()
    ranges: tuple[tuple[int, int | None], ...] = ()
    """The least and greatest size of each axis; None where there is no upper bound."""
    default_value: float | None = None
    """What an optional input is filled with when it is not given."""

    def accepts(self, shape: tuple[int, ...]) -> bool:
        if self.enumerated_shapes:
            return shape in self.enumerated_shapes
        if self.ranges:
            return len(shape) == len(self.ranges) and all(
                low <= size and (high is None or size <= high)
                for size, (low, high) in zip(shape, self.ranges, strict=True)
            )
        return shape == self.shape

    def describe_shapes(self) -> str:
        if self.ranges:
            sizes = (f"{a}" if a == b else f"{a}..{b or ''}" for a, b in self.ranges)
            return f"[{', '.join(sizes)}]"
        return " or ".join(str(list(shape)) for shape in self.enumerated_shapes or [self.shape])


def read_feature(message: Any) -> Feature:
    kind = message.type.WhichOneof("Type")
    if kind != "multiArrayType":
        what = (kind or "unknown").removesuffix("Type")
        raise CannotCheck(
            f"The reference executor takes and gives arrays only, and {message.name} is of type "
            f"{what}; convert the model with tensor inputs and outputs, or compare it on macOS."
        )
    array = message.type.multiArrayType
    if array.dataType not in _DTYPES:
        raise ValueError(f"{message.name} has no known dtype")
    enumerated = tuple(tuple(each.shape) for each in array.enumeratedShapes.shapes)
    ranges = tuple(
        (each.lowerBound, None if each.upperBound < 0 else each.upperBound)
        for each in array.shapeRange.sizeRanges
    )
    kind = array.WhichOneof("defaultOptionalValue")
    default = (getattr(array, kind) if kind else 0) if message.type.isOptional else None
    dtype = _DTYPES[array.dataType]
    return Feature(message.name, dtype, tuple(array.shape), enumerated, ranges, default)


def check_inputs(
    features: Sequence[Feature], variables: Sequence[Variable], given: Mapping[str, Any]
) -> dict[str, Array]:
    """The given arrays, once they are known to be what the package takes."""
    names = [feature.name for feature in features]
    defaults = {
        each.name: np.full(each.shape, each.default_value)
        for each in features
        if each.default_value is not None and each.name not in given
    }
    if {*given, *defaults} != set(names):
        raise CannotCheck(
            f"The package takes the inputs {', '.join(names)}, "
            f"but was given {', '.join(given) or 'none'}."
        )
    complete = {**defaults, **given}
    arrays = {each.name: _check(each, np.asarray(complete[each.name])) for each in features}
    _check_together([each for each in features if each.enumerated_shapes], arrays)
    for variable in variables:
        shape = arrays[variable.name].shape
        if not variable.fits(shape):
            raise CannotCheck(
                f"The package offers the shape {list(shape)} for {variable.name}, but its program "
                f"was converted for {list(variable.shape or ())}; convert it with flexible shapes."
            )
    return arrays


def _check_together(enumerated: list[Feature], arrays: dict[str, Array]) -> None:
    """The lists of several inputs are parallel: the first shapes go together, and so on."""
    shapes = tuple(arrays[each.name].shape for each in enumerated)
    offered = zip(*(each.enumerated_shapes for each in enumerated), strict=False)
    if enumerated and shapes not in offered:
        given = " and ".join(f"{each.name} {list(arrays[each.name].shape)}" for each in enumerated)
        raise CannotCheck(f"The package does not offer the shapes of {given} together.")


def _check(feature: Feature, array: Array) -> Array:
    if not feature.accepts(array.shape):
        raise CannotCheck(
            f"The package's input {feature.name} takes the shape {feature.describe_shapes()}, "
            f"but was given {list(array.shape)}."
        )
    problem = f"The package's input {feature.name} takes {feature.dtype}, but was given"
    if array.dtype.kind not in "biuf":
        raise CannotCheck(f"{problem} {array.dtype}.")
    if np.dtype(feature.dtype).kind == "f":
        return array.astype(np.float32, copy=False)
    with np.errstate(invalid="ignore"):
        converted = array.astype(feature.dtype)
    if not np.array_equal(converted, array):
        raise CannotCheck(f"{problem} {array[converted != array][0]}, which that cannot hold.")
    return converted
