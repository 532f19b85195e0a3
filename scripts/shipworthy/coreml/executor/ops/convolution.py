"""Convolution and pooling in one, two and three dimensions."""

import math
from collections.abc import Sequence

import torch
from torch import Tensor
from torch.nn import functional

from shipworthy.coreml.executor.ops.activation import per_channel
from shipworthy.coreml.executor.ops.layout import pad_last_axes
from shipworthy.coreml.executor.ops.registry import Unsupported, op

Padding = list[tuple[int, int]]

_CONV = {1: functional.conv1d, 2: functional.conv2d, 3: functional.conv3d}
_CONV_TRANSPOSE = {
    1: functional.conv_transpose1d,
    2: functional.conv_transpose2d,
    3: functional.conv_transpose3d,
}
_MAX_POOL = {1: functional.max_pool1d, 2: functional.max_pool2d, 3: functional.max_pool3d}
_MEAN_POOL = {1: functional.avg_pool1d, 2: functional.avg_pool2d, 3: functional.avg_pool3d}


def _padding(
    sizes: Sequence[int],
    windows: Sequence[int],
    strides: Sequence[int],
    pad_type: str,
    pad: list[int] | None,
) -> Padding:
    if pad_type == "valid" or (pad_type == "custom" and pad is None):
        return [(0, 0)] * len(sizes)
    if pad_type == "custom" and pad is not None:
        return list(zip(pad[::2], pad[1::2], strict=True))
    if pad_type not in ("same", "same_lower"):
        raise Unsupported(f"pad_type={pad_type}")
    padding = []
    for size, window, stride in zip(sizes, windows, strides, strict=True):
        total = max(0, (math.ceil(size / stride) - 1) * stride + window - size)
        before = total // 2 if pad_type == "same" else total - total // 2
        padding.append((before, total - before))
    return padding


def _windows(weight: Tensor, dilations: list[int]) -> list[int]:
    return [(size - 1) * step + 1 for size, step in zip(weight.shape[2:], dilations, strict=True)]


@op()
def conv(
    x: Tensor,
    weight: Tensor,
    bias: Tensor | None = None,
    strides: list[int] | None = None,
    pad_type: str = "valid",
    pad: list[int] | None = None,
    dilations: list[int] | None = None,
    groups: int = 1,
) -> Tensor:
    rank = x.ndim - 2
    strides, dilations = strides or [1] * rank, dilations or [1] * rank
    padding = _padding(x.shape[2:], _windows(weight, dilations), strides, pad_type, pad)
    # PyTorch pads both sides alike without a copy, so only what is uneven is added here.
    even = [max(0, min(pair)) for pair in padding]
    uneven = [(before - n, after - n) for (before, after), n in zip(padding, even, strict=True)]
    return _CONV[rank](pad_last_axes(x, uneven), weight, bias, strides, even, dilations, groups)


@op()
def conv_transpose(
    x: Tensor,
    weight: Tensor,
    bias: Tensor | None = None,
    pad: list[int] | None = None,
    output_shape: list[int] | None = None,
    pad_type: str = "valid",
    strides: list[int] | None = None,
    dilations: list[int] | None = None,
    groups: int = 1,
) -> Tensor:
    rank = x.ndim - 2
    strides, dilations = strides or [1] * rank, dilations or [1] * rank
    full = _CONV_TRANSPOSE[rank](x, weight, None, strides, 0, 0, groups, dilations)
    strided = [size * stride for size, stride in zip(x.shape[2:], strides, strict=True)]
    wanted = output_shape[2:] if output_shape else strided
    padding = _padding(wanted, _windows(weight, dilations), strides, pad_type, pad)
    if output_shape or pad_type.startswith("same"):
        ends = zip(padding, full.shape[2:], wanted, strict=True)
        padding = [(before, size - before - goal) for (before, _), size, goal in ends]
    result = pad_last_axes(full, [(-before, -after) for before, after in padding])
    return result if bias is None else result + per_channel(bias, result)


def _overhang(
    x: Tensor, windows: list[int], strides: list[int], padding: Padding, ceil_mode: bool
) -> Padding:
    """How far the last window reaches past the padding when the output's size is rounded up."""
    overhang = []
    for size, window, stride, pair in zip(x.shape[2:], windows, strides, padding, strict=True):
        room = size + sum(pair) - window
        extra = -room % stride if ceil_mode else 0
        starts_outside = any(pair) and room + extra >= size + pair[0]
        overhang.append((0, extra - stride if ceil_mode and starts_outside else extra))
    return overhang


def _window_means(x: Tensor, windows: list[int], strides: list[int], overhang: Padding) -> Tensor:
    return _MEAN_POOL[len(windows)](pad_last_axes(x, overhang), windows, strides)


@op(exact=True)
def max_pool(
    x: Tensor,
    kernel_sizes: list[int],
    pad_type: str,
    strides: list[int] | None = None,
    pad: list[int] | None = None,
    ceil_mode: bool = False,
) -> Tensor:
    strides = strides or [1] * len(kernel_sizes)
    padding = _padding(x.shape[2:], kernel_sizes, strides, pad_type, pad)
    overhang = _overhang(x, kernel_sizes, strides, padding, ceil_mode)
    padded = pad_last_axes(pad_last_axes(x, padding, -math.inf), overhang, -math.inf)
    pooled: Tensor = _MAX_POOL[len(kernel_sizes)](padded, kernel_sizes, strides)
    return pooled


@op()
def avg_pool(
    x: Tensor,
    kernel_sizes: list[int],
    pad_type: str,
    strides: list[int] | None = None,
    pad: list[int] | None = None,
    ceil_mode: bool = False,
    exclude_padding_from_average: bool = False,
) -> Tensor:
    strides = strides or [1] * len(kernel_sizes)
    padding = _padding(x.shape[2:], kernel_sizes, strides, pad_type, pad)
    overhang = _overhang(x, kernel_sizes, strides, padding, ceil_mode)
    ones = torch.ones(1, 1, *x.shape[2:])
    counted = pad_last_axes(ones, padding, 0.0 if exclude_padding_from_average else 1.0)
    means = _window_means(pad_last_axes(x, padding), kernel_sizes, strides, overhang)
    return means / _window_means(counted, kernel_sizes, strides, overhang)


@op()
def l2_pool(
    x: Tensor,
    kernel_sizes: list[int],
    pad_type: str,
    strides: list[int] | None = None,
    pad: list[int] | None = None,
    ceil_mode: bool = False,
) -> Tensor:
    strides = strides or [1] * len(kernel_sizes)
    padding = _padding(x.shape[2:], kernel_sizes, strides, pad_type, pad)
    overhang = _overhang(x, kernel_sizes, strides, padding, ceil_mode)
    means = _window_means(pad_last_axes(x.square(), padding), kernel_sizes, strides, overhang)
    return (means * math.prod(kernel_sizes)).sqrt()
