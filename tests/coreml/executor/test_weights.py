"""Stored and compressed weights, against coremltools' own writer and decompressor."""

import coremltools as ct
import coremltools.optimize.coreml as optimize
import numpy as np
import pytest
from coremltools.converters.mil import Builder as mb
from coremltools.optimize._utils import pack_elements_into_bits

from shipworthy.coreml.executor import load
from shipworthy.coreml.executor.dtypes import BY_NAME, unpack
from tests.coreml.executor.packages import convert, normal, trace

WEIGHT = normal(24, 32)
IDENTITY = {"x": np.eye(32, dtype=np.float32)}
IOS16, IOS18 = ct.target.iOS16, ct.target.iOS18


@pytest.mark.parametrize("name", ["uint1", "uint2", "uint3", "uint4", "uint6", "int4"])
@pytest.mark.parametrize("count", [1, 8, 61])
def test_packed_integers_are_unpacked(name, count):
    dtype = BY_NAME[name]
    low = -8 if name == "int4" else 0
    values = np.random.default_rng(count).integers(low, low + 2**dtype.bits, count, dtype.stored)

    found = unpack(pack_elements_into_bits(values, dtype.bits), dtype, count)

    np.testing.assert_array_equal(found, values, strict=True)


def step(compress, kind, **settings):
    config = optimize.OptimizationConfig(kind(weight_threshold=100, **settings))
    return lambda model, joint: compress(model, config, joint_compression=joint)


def quantize(**settings):
    return step(optimize.linear_quantize_weights, optimize.OpLinearQuantizerConfig, **settings)


def palettize(nbits, **settings):
    kind = optimize.OpPalettizerConfig
    return step(optimize.palettize_weights, kind, mode="uniform", nbits=nbits, **settings)


def prune():
    return step(optimize.prune_weights, optimize.OpMagnitudePrunerConfig, target_sparsity=0.6)


@pytest.mark.parametrize(
    ("target", "steps", "expected_op"),
    [
        (IOS16, [quantize(mode="linear", dtype="uint8")], "affine_dequantize"),
        (IOS16, [palettize(6)], "lut_to_dense"),
        (IOS16, [prune()], "sparse_to_dense"),
        (IOS18, [quantize(dtype="int8")], "blockwise_shift_scale"),
        (
            IOS18,
            [quantize(mode="linear", dtype="int4", granularity="per_block", block_size=8)],
            "blockwise_shift_scale",
        ),
        (IOS18, [palettize(3, granularity="per_grouped_channel", group_size=4)], "lut_to_dense"),
        (IOS18, [palettize(4, enable_per_channel_scale=True)], "lut_to_dense"),
        (IOS18, [palettize(8), quantize(granularity="per_tensor")], "blockwise_shift_scale"),
        (IOS18, [prune(), quantize(dtype="uint4")], "sparse_blockwise_shift_scale"),
        (IOS18, [prune(), palettize(2)], "lut_to_sparse"),
    ],
)
def test_compressed_weights_equal_those_that_coremltools_decompresses(
    target, steps, expected_op, tmp_path
):
    def function(x):
        return mb.linear(x=x, weight=WEIGHT, name="out")

    model = convert(trace(function, IDENTITY, target), tmp_path / "a.mlpackage", target, fp16=True)
    for index, compress in enumerate(steps):
        model = compress(model, joint=index > 0)
    model.save(str(tmp_path / "small.mlpackage"))

    program = load(tmp_path / "small.mlpackage")

    assert f"constexpr_{expected_op}" in {op.type for op in program.ops}
    plain = optimize.get_weights_metadata(optimize.decompress_weights(model), weight_threshold=100)
    (expected,) = (each.val for each in plain.values())
    np.testing.assert_array_equal(program.predict(IDENTITY)["out"].T, expected)
    assert not np.array_equal(expected, WEIGHT.astype(np.float16))
