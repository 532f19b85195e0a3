"""Quantization of activations."""

import torch
from torch import Tensor

from shipworthy.coreml.executor.ops.registry import Undefined, choose, op


def _along(values: Tensor, x: Tensor, axis: int) -> Tensor:
    return values.reshape(-1, *[1] * (x.ndim - axis % x.ndim - 1)) if values.ndim else values


@op()
def quantize(
    input: Tensor, scale: Tensor, output_dtype: str, zero_point: Tensor | None = None, axis: int = 0
) -> Tensor:
    low, high = choose("output_dtype", output_dtype, {"int8": (-128, 127), "uint8": (0, 255)})
    steps = torch.round(input / _along(scale, input, axis))
    if steps.isnan().any():
        raise Undefined(f"nan is quantized to {output_dtype}")
    if zero_point is not None:
        steps += _along(zero_point, input, axis)
    return steps.clamp(low, high)


@op()
def dequantize(
    input: Tensor, scale: Tensor, zero_point: Tensor | None = None, axis: int = 0
) -> Tensor:
    steps = input if zero_point is None else input - _along(zero_point, input, axis)
    return steps * _along(scale, input, axis)
