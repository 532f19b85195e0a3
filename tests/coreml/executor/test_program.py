"""What a prediction reads, keeps and leaves behind."""

import shutil
import weakref
from collections import Counter

import numpy as np
import pytest
from coremltools.converters.mil import Builder as mb

from shipworthy.core.errors import CannotCheck
from shipworthy.coreml.executor import block
from shipworthy.coreml.executor.ops import control
from shipworthy.coreml.executor.package import Package
from tests.coreml.executor.packages import build, normal

ARRAYS = {"x": normal(1, 16)}
WEIGHT = normal(16, 16, seed=1) / 4


def deep(x):
    weight = mb.const(val=WEIGHT, name="weight")
    for _ in range(10):
        x = mb.tanh(x=mb.matmul(x=x, y=weight))
    return x, mb.identity(x=weight, name="copy")


def test_each_weight_is_read_once_and_only_at_loading(tmp_path, monkeypatch):
    reads, read = Counter(), Package.weight

    def counted(package, file, offset, *rest):
        reads[offset] += 1
        return read(package, file, offset, *rest)

    monkeypatch.setattr(Package, "weight", counted)
    program = build(deep, ARRAYS, tmp_path)
    shutil.rmtree(tmp_path / "model.mlpackage")

    np.testing.assert_array_equal(program.predict(ARRAYS)["copy"], WEIGHT)
    assert list(reads.values()) == [1]


def test_intermediates_are_freed_after_their_last_use(tmp_path, monkeypatch):
    results, alive, narrow = [], [], block.narrow

    def tracked(value, *given, **named):
        results.append(weakref.ref(value))
        alive.append(sum(each() is not None for each in results))
        return narrow(value, *given, **named)

    monkeypatch.setattr(block, "narrow", tracked)
    build(deep, ARRAYS, tmp_path).predict(ARRAYS)

    assert len(alive) == 21
    assert max(alive) == 2


def test_a_caller_cannot_change_the_weights_nor_a_prediction_its_inputs(tmp_path):
    program = build(deep, ARRAYS, tmp_path)
    given = {"x": ARRAYS["x"].copy()}

    program.predict(given)["copy"][:] = 0

    np.testing.assert_array_equal(program.predict(given)["copy"], WEIGHT)
    np.testing.assert_array_equal(given["x"], ARRAYS["x"])


def test_ops_and_constants_are_listed_with_their_dtypes(tmp_path):
    mask = np.float16([0, -np.inf] * 8)

    def function(x):
        return mb.add(x=x, y=mb.const(val=mask, name="mask"), name="masked")

    program = build(function, {"x": normal(16, dtype=np.float16)}, tmp_path)

    constant, add = program.ops
    assert (constant.is_constant, constant.outputs) == (True, ("mask",))
    assert (add.name, add.type, add.inputs) == ("masked", "add", ("x", "mask"))
    assert (add.input_dtypes, add.output_dtypes) == (("fp16", "fp16"), ("fp16",))
    np.testing.assert_array_equal(program.constant("mask"), mask, strict=True)


def test_a_loop_keeps_what_it_captures_and_cannot_run_for_ever(tmp_path, monkeypatch):
    monkeypatch.setattr(control, "MAX_ITERATIONS", 50)

    def function(x):
        step = mb.mul(x=x, y=2.0)
        return mb.while_loop(
            _cond=lambda total: mb.less(x=total, y=20.0),
            _body=lambda total: (mb.add(x=total, y=step),),
            loop_vars=(x,),
        )

    program = build(function, {"x": np.float32([1])}, tmp_path)

    assert [*program.predict({"x": [1.0]}).values()] == [21]
    with pytest.raises(CannotCheck, match="while_loop with more than 50 iterations"):
        program.predict({"x": [0.0]})
