"""Ops that make a tensor from sizes, indices or another's shape."""

import math

import torch
from torch import Tensor

from shipworthy.coreml.executor.ops.registry import op


@op()
def shape(x: Tensor) -> Tensor:
    return torch.tensor(x.shape, dtype=torch.int32)


@op(exact=True)
def fill(shape: list[int], value: float = 0.0) -> Tensor:
    return torch.full(shape, value)


@op(exact=True)
def fill_like(ref_tensor: Tensor, value: float = 0.0) -> Tensor:
    return torch.full(ref_tensor.shape, value)


@op()
def range_1d(start: float, end: float, step: float) -> Tensor:
    steps = torch.arange(max(0, math.ceil((end - start) / step)), dtype=torch.float64)
    return start + step * steps


@op()
def one_hot(
    indices: Tensor,
    one_hot_vector_size: int,
    axis: int = -1,
    on_value: float = 1,
    off_value: float = 0,
) -> Tensor:
    is_on = indices.unsqueeze(-1) == torch.arange(one_hot_vector_size)
    return torch.where(is_on, on_value, off_value).movedim(-1, axis)


@op()
def non_zero(x: Tensor) -> Tensor:
    return x.nonzero()


@op(exact=True)
def band_part(x: Tensor, lower: int = -1, upper: int = -1) -> Tensor:
    banded = x if lower < 0 else x.triu(-lower)
    return banded if upper < 0 else banded.tril(upper)
