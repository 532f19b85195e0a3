"""Inputs are checked against what the package says that it takes."""

import coremltools as ct
import numpy as np
import pytest
import torch
from coremltools.converters.mil import Builder as mb
from coremltools.converters.mil.mil import get_new_symbol

from shipworthy.core.errors import CannotCheck
from shipworthy.coreml.executor import Feature, load
from tests.coreml.executor.packages import build, convert, normal

TABLE = normal(20, 4)
IDS = np.array([[3, 19, 0]], np.int32)


@pytest.fixture(scope="module")
def lookup(tmp_path_factory):
    def function(ids):
        return mb.gather(x=TABLE, indices=ids, name="rows")

    return build(function, {"ids": IDS}, tmp_path_factory.mktemp("lookup"))


def test_inputs_and_outputs_are_described(lookup):
    assert lookup.inputs == (Feature("ids", "int32", (1, 3)),)
    assert lookup.outputs == (Feature("rows", "float32", (1, 3, 4)),)


@pytest.mark.parametrize("ids", [IDS, IDS.astype(np.int64), IDS.astype(float), IDS.tolist()])
def test_the_same_numbers_in_another_dtype_are_taken(lookup, ids):
    np.testing.assert_array_equal(lookup.predict({"ids": ids})["rows"], TABLE[IDS])


@pytest.mark.parametrize(
    ("inputs", "cause"),
    [
        ({}, "takes the inputs ids, but was given none"),
        ({"ids": IDS, "mask": IDS}, "takes the inputs ids, but was given ids, mask"),
        ({"ids": IDS[0]}, r"takes the shape \[1, 3\], but was given \[3\]"),
        ({"ids": IDS + 0.5}, "takes int32, but was given 3.5"),
        ({"ids": IDS * np.nan}, "takes int32, but was given nan"),
        ({"ids": IDS.astype(np.int64) + 2**32}, "takes int32, but was given 4294967299"),
        ({"ids": IDS.astype(str)}, "takes int32, but was given <U"),
        ({"ids": IDS + 1}, "the index 20 is outside an axis of size 20"),
    ],
)
def test_a_mismatched_input_is_named(lookup, inputs, cause):
    with pytest.raises(CannotCheck, match=cause):
        lookup.predict(inputs)


def flexible(function, shapes, path, target=ct.target.iOS17):
    specs = [mb.TensorSpec((1, get_new_symbol())) for _ in shapes]
    inputs = [ct.TensorType(name, shape) for name, shape in shapes.items()]
    convert(mb.program(specs, opset_version=target)(function), path, target, inputs=inputs)
    return load(path)


def test_enumerated_shapes_of_two_inputs_go_together(tmp_path):
    shapes = {
        "x": ct.EnumeratedShapes([(1, 2), (1, 5)], default=(1, 2)),
        "y": ct.EnumeratedShapes([(1, 3), (1, 4)], default=(1, 3)),
    }

    def function(x, y):
        return mb.concat(values=[x, y], axis=1, name="out")

    program = flexible(function, shapes, tmp_path / "a.mlpackage", ct.target.iOS18)

    assert program.inputs[0] == Feature("x", "float32", (1, 2), ((1, 2), (1, 5)))
    assert program.predict({"x": normal(1, 5), "y": normal(1, 4)})["out"].shape == (1, 9)
    with pytest.raises(CannotCheck, match=r"x \[1, 5\] and y \[1, 3\] together"):
        program.predict({"x": normal(1, 5), "y": normal(1, 3)})
    with pytest.raises(CannotCheck, match=r"\[1, 2\] or \[1, 5\], but was given \[1, 3\]"):
        program.predict({"x": normal(1, 3), "y": normal(1, 3)})


def test_a_size_baked_into_a_flexible_package_fails_at_other_sizes(tmp_path):
    def function(x):
        return mb.reshape(x=x, shape=[2, 2], name="square")

    shapes = {"x": (1, ct.RangeDim(2, 8, default=4))}
    program = flexible(function, shapes, tmp_path / "a.mlpackage")

    assert program.predict({"x": normal(1, 4)})["square"].shape == (2, 2)
    with pytest.raises(CannotCheck, match="reshape op square cannot run"):
        program.predict({"x": normal(1, 6)})


class Positional(torch.nn.Module):
    def forward(self, x):
        positions = torch.arange(x.shape[1]).float()
        scores = x.transpose(0, 1) @ (x + positions)
        return scores.softmax(-1).reshape(1, -1)


def test_a_range_runs_at_each_size_and_no_further(tmp_path):
    sizes = {"x": {1: torch.export.Dim("length", min=2, max=9)}}
    exported = torch.export.export(Positional(), (torch.zeros(1, 4),), dynamic_shapes=sizes)
    convert(exported.run_decompositions({}), tmp_path / "a.mlpackage")
    program = load(tmp_path / "a.mlpackage")

    assert program.inputs[0].ranges == ((1, 1), (2, 9))
    for length in (2, 4, 9):
        (found,) = program.predict({"x": normal(1, length)}).values()
        np.testing.assert_allclose(found, Positional()(torch.tensor(normal(1, length))), atol=1e-6)
    for length in (1, 10):
        with pytest.raises(CannotCheck, match=r"takes the shape \[1, 2\.\.9\]"):
            program.predict({"x": normal(1, length)})


def test_an_optional_input_takes_its_default(tmp_path):
    arrays = {"x": normal(2), "y": normal(2, seed=1)}
    inputs = [ct.TensorType("x", (2,)), ct.TensorType("y", (2,), default_value=np.float32([3, 3]))]
    program = build(lambda x, y: mb.add(x=x, y=y, name="sum"), arrays, tmp_path, inputs=inputs)

    np.testing.assert_array_equal(program.predict({"x": arrays["x"]})["sum"], arrays["x"] + 3)
    np.testing.assert_array_equal(program.predict(arrays)["sum"], arrays["x"] + arrays["y"])
