"""Reductions, running sums and sorting."""

from collections.abc import Callable

import torch
from torch import Tensor

from shipworthy.coreml.executor.ops.registry import op


def _reduction(name: str, function: Callable[[Tensor, list[int]], Tensor]) -> None:
    """Register a function that reduces the given axes to size one."""

    @op(f"reduce_{name}")
    def kernel(x: Tensor, axes: list[int] | None = None, keep_dims: bool = False) -> Tensor:
        reduced = list(range(x.ndim)) if axes is None else axes
        result = function(x, reduced)
        return result if keep_dims else result.squeeze(reduced)


def _product(x: Tensor, axes: list[int]) -> Tensor:
    for axis in axes:
        x = x.prod(axis, keepdim=True)
    return x


_reduction("sum", lambda x, axes: x.sum(axes, True))
_reduction("mean", lambda x, axes: (x if x.is_floating_point() else x.double()).mean(axes, True))
_reduction("max", lambda x, axes: x.amax(axes, True))
_reduction("min", lambda x, axes: x.amin(axes, True))
_reduction("prod", _product)
_reduction("sum_square", lambda x, axes: x.square().sum(axes, True))
_reduction("l1_norm", lambda x, axes: x.abs().sum(axes, True))
_reduction("l2_norm", lambda x, axes: x.square().sum(axes, True).sqrt())
_reduction("log_sum", lambda x, axes: x.sum(axes, True).log())
_reduction("log_sum_exp", lambda x, axes: x.logsumexp(axes, True))


@op()
def reduce_argmax(
    x: Tensor, axis: int = -1, keep_dims: bool = False, output_dtype: str = "int32"
) -> Tensor:
    return x.argmax(axis, keep_dims)


@op()
def reduce_argmin(
    x: Tensor, axis: int = -1, keep_dims: bool = False, output_dtype: str = "int32"
) -> Tensor:
    return x.argmin(axis, keep_dims)


@op()
def cumsum(x: Tensor, axis: int = 0, exclusive: bool = False, reverse: bool = False) -> Tensor:
    sums = (x.flip(axis) if reverse else x).cumsum(axis)
    if exclusive:
        sums = sums.roll(1, axis)
        sums.select(axis, 0).zero_()
    return sums.flip(axis) if reverse else sums


@op()
def argsort(x: Tensor, axis: int = -1, ascending: bool = False) -> Tensor:
    return torch.argsort(x, dim=axis, descending=not ascending, stable=True)


@op(exact=True)
def topk(
    x: Tensor,
    k: int = 1,
    axis: int = -1,
    ascending: bool = False,
    sort: bool = True,
    return_indices: bool = True,
    output_indices_dtype: str = "int32",
) -> tuple[Tensor, ...]:
    indices = argsort(x, axis, ascending).narrow(axis, 0, k)
    values = x.gather(axis, indices)
    return (values, indices) if return_indices else (values,)
