"""Each op's result takes the dtype that the package declares."""

import coremltools as ct
import numpy as np
import pytest
from coremltools.converters.mil import Builder as mb

from shipworthy.core.errors import CannotCheck
from shipworthy.coreml.executor import load
from tests.coreml.executor.packages import build, convert, normal, run, trace

LARGE = {"x": np.array([[300.0, 400.0]], np.float32)}


@pytest.fixture(scope="module")
def rms_norm(tmp_path_factory):
    def function(x):
        mean = mb.reduce_mean(x=mb.pow(x=x, y=2.0, name="squares"), axes=[-1], keep_dims=True)
        return mb.mul(x=x, y=mb.rsqrt(x=mean), name="normed")

    path = tmp_path_factory.mktemp("rms") / "model.mlpackage"
    convert(trace(function, LARGE), path, fp16=True)
    return load(path)


def test_an_overflow_in_fp16_gives_finite_garbage(rms_norm):
    assert rms_norm.predict(LARGE)["normed"].tolist() == [[0, 0]]


def test_without_rounding_the_same_package_is_right(rms_norm):
    found = rms_norm.predict(LARGE, rounding=False)["normed"]
    np.testing.assert_allclose(found, LARGE["x"] / 125_000**0.5, rtol=1e-6)


def test_a_function_picks_the_ops_that_round(rms_norm):
    kept = rms_norm.predict(
        LARGE, rounding=lambda op: op.type not in ("square", "pow", "reduce_mean")
    )
    too_few = rms_norm.predict(LARGE, rounding=lambda op: op.type not in ("square", "pow"))

    np.testing.assert_allclose(kept["normed"], LARGE["x"] / 125_000**0.5, rtol=2e-3)
    assert too_few["normed"].tolist() == [[0, 0]]


def test_the_observer_sees_every_op_in_order_before_rounding(rms_norm):
    seen = []
    rms_norm.predict(LARGE, observe=lambda op, results: seen.append((op, *results)))

    assert [op for op, _ in seen] == [op for op in rms_norm.ops if not op.is_constant]
    op, squares = next(each for each in seen if each[0].name.startswith("squares"))
    assert (op.output_dtypes, squares.tolist()) == (("fp16",), [[90_000, 160_000]])
    assert not squares.flags.writeable


def test_an_op_that_only_moves_values_rounds_those_that_came_unrounded(tmp_path):
    arrays = {"x": np.array([[300.0]], np.float16)}
    program = build(lambda x: mb.transpose(x=mb.square(x=x), perm=[1, 0]), arrays, tmp_path)

    (found,) = program.predict(arrays, rounding=lambda op: op.type == "transpose").values()

    assert found.item() == np.inf


def test_fp16_arithmetic_equals_numpy_bit_for_bit(tmp_path):
    # Long enough to be rounded in several pieces, and wide enough for subnormals and overflow.
    scales = 10.0 ** np.random.default_rng(0).uniform(-5, 3, 300_001)
    x, y = ((normal(300_001, seed=seed) * scales).astype(np.float16) for seed in (1, 2))

    (found,) = run(lambda x, y: mb.add(x=mb.mul(x=x, y=y), y=x), {"x": x, "y": y}, tmp_path)

    with np.errstate(over="ignore"):
        np.testing.assert_array_equal(found, x * y + x)


def test_a_cast_to_fp16_leaves_its_fp32_source_alone(tmp_path):
    def function(x):
        doubled = mb.add(x=x, y=x)
        rounded = mb.cast(x=mb.cast(x=doubled, dtype="fp16"), dtype="fp32")
        return mb.sub(x=doubled, y=rounded)

    (found,) = run(function, {"x": np.array([1024.5], np.float32)}, tmp_path)

    assert found.tolist() == [2049 - 2048]


def test_an_fp16_input_is_rounded(tmp_path):
    program = build(lambda x: mb.cast(x=x, dtype="fp32"), {"x": np.zeros(1, np.float16)}, tmp_path)

    assert [*program.predict({"x": [2049.0]}).values()] == [2048]
    assert [*program.predict({"x": [2049.0]}, rounding=False).values()] == [2049]


@pytest.mark.parametrize("dtype", ["int8", "uint8", "int16", "uint16"])
def test_narrow_integers_wrap_even_without_rounding(dtype, tmp_path):
    arrays = {"x": np.array([-1, 127, 200, 40_000, 151_936], np.int32)}
    program = build(lambda x: mb.cast(x=mb.cast(x=x, dtype=dtype), dtype="int32"), arrays, tmp_path)

    (found,) = program.predict(arrays, rounding=False).values()

    np.testing.assert_array_equal(found, arrays["x"].astype(dtype))


@pytest.mark.parametrize("value", [np.nan, -np.inf, 2.0**31])
def test_a_float_that_no_integer_holds_is_refused(value, tmp_path):
    with pytest.raises(CannotCheck, match=r"cast op .* has no defined result here: int32 cannot"):
        run(lambda x: mb.cast(x=x, dtype="int32"), {"x": np.float32([1, value])}, tmp_path)


def test_no_op_hides_nan(tmp_path):
    plain = ["relu", "relu6", "sign", "gelu", "softplus", "softmax", "reduce_max", "reduce_min"]
    settings = {name: {} for name in plain} | {
        "clip": {"alpha": 0.0, "beta": 1.0},
        "layer_norm": {"axes": [-1]},
        "max_pool": {"kernel_sizes": [3], "pad_type": "valid"},
        "maximum": {"y": 0.0},
        "sigmoid_hard": {"alpha": 0.2, "beta": 0.5},
        "threshold": {"alpha": 0.0},
        "thresholded_relu": {"alpha": 1.0},
    }

    def function(x):
        return [getattr(mb, name)(x=x, **given) for name, given in settings.items()]

    found = run(function, {"x": np.float32([[[1, np.nan, -1]]])}, tmp_path)

    hiding = [name for name, each in zip(settings, found, strict=True) if not np.isnan(each).any()]
    assert hiding == []


def test_a_row_that_is_all_masked_gives_nan(tmp_path):
    mask = np.array([[True, True], [False, False]])

    def function(x):
        return mb.scaled_dot_product_attention(query=x, key=x, value=x, attn_mask=mask)

    (found,) = run(function, {"x": normal(1, 2, 3)}, tmp_path, ct.target.iOS18)

    assert np.isnan(found[0]).tolist() == [[False] * 3, [True] * 3]
