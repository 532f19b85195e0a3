"""Stored weights, plain or compressed. These kernels run once, on numpy arrays, at loading."""

import math

import numpy as np

from shipworthy.coreml.executor.dtypes import BY_NAME, Array, unpack
from shipworthy.coreml.executor.ops.registry import op


@op()
def const(val: Array) -> Array:
    return val


@op()
def constexpr_cast(source_val: Array, output_dtype: Array) -> Array:
    return source_val


@op()
def constexpr_affine_dequantize(
    quantized_data: Array, zero_point: Array, scale: Array, axis: Array
) -> Array:
    shape = [1] * quantized_data.ndim
    shape[axis.item()] = -1
    values = quantized_data.astype(np.float32)
    values -= zero_point.reshape(shape)
    values *= scale.reshape(shape)
    return values


def _in_blocks(shape: tuple[int, ...], blocks: tuple[int, ...]) -> tuple[list[int], list[int]]:
    """Shapes in which one value for each block broadcasts over a tensor that is cut into blocks."""
    pairs = list(zip(shape, blocks, strict=True))
    return (
        [each for size, count in pairs for each in (count, size // count)],
        [each for _, count in pairs for each in (count, 1)],
    )


@op()
def constexpr_blockwise_shift_scale(
    data: Array, scale: Array, offset: Array | None = None
) -> Array:
    cut, per_block = _in_blocks(data.shape, scale.shape)
    values = data.astype(np.float32).reshape(cut)
    if offset is not None:
        values -= offset.reshape(per_block)
    values *= scale.reshape(per_block)
    return values.reshape(data.shape)


@op()
def constexpr_lut_to_dense(
    indices: Array, lut: Array, shape: Array | None = None, vector_axis: Array | None = None
) -> Array:
    if shape is not None:
        # Before iOS 18: one palette, and indices packed into bytes.
        dtype = BY_NAME.get(f"uint{math.log2(lut.size):g}")
        if dtype is None:
            raise ValueError(f"a palette has {lut.size} entries")
        sizes = shape.tolist()
        dense: Array = lut[unpack(indices, dtype, math.prod(sizes))].reshape(sizes)
        return dense
    *groups, entries, width = lut.shape
    cut, per_group = _in_blocks(indices.shape, tuple(groups))
    palette = np.arange(math.prod(groups)).reshape(per_group)
    vectors: Array = lut.reshape(-1, entries, width)[palette, indices.reshape(cut)]
    axis = 0 if vector_axis is None else vector_axis.item() % indices.ndim
    sizes = list(indices.shape)
    sizes[axis] *= width
    return np.moveaxis(vectors.reshape(*indices.shape, width), -1, axis + 1).reshape(sizes)


@op()
def constexpr_sparse_to_dense(
    nonzero_data: Array, mask: Array, shape: Array | None = None
) -> Array:
    if shape is not None:
        # Before iOS 18, the mask is packed into bytes.
        sizes = shape.tolist()
        mask = unpack(mask, BY_NAME["uint1"], math.prod(sizes)).reshape(sizes)
    if np.count_nonzero(mask) != nonzero_data.size:
        raise ValueError("a sparse weight's mask does not match its values")
    dense = np.zeros(mask.shape, nonzero_data.dtype)
    dense[mask != 0] = nonzero_data
    return dense


@op()
def constexpr_sparse_blockwise_shift_scale(
    data_mask: Array, nonzero_data: Array, scale: Array, offset: Array | None = None
) -> tuple[Array, Array]:
    data = constexpr_sparse_to_dense(nonzero_data, data_mask)
    return data_mask, constexpr_blockwise_shift_scale(data, scale, offset)[data_mask != 0]


@op()
def constexpr_lut_to_sparse(
    indices_mask: Array, indices_nonzero_data: Array, lut: Array, vector_axis: Array | None = None
) -> tuple[Array, Array]:
    indices = constexpr_sparse_to_dense(indices_nonzero_data, indices_mask)
    dense = constexpr_lut_to_dense(indices, lut, vector_axis=vector_axis)
    mask = indices_mask.repeat(lut.shape[-1], 0 if vector_axis is None else vector_axis.item())
    return mask, dense[mask != 0]
