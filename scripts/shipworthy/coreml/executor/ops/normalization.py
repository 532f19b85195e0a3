"""Normalization layers."""

import torch
from torch import Tensor
from torch.nn import functional

from shipworthy.coreml.executor.ops.activation import per_channel
from shipworthy.coreml.executor.ops.registry import op


@op()
def layer_norm(
    x: Tensor,
    axes: list[int] | None = None,
    gamma: Tensor | None = None,
    beta: Tensor | None = None,
    epsilon: float = 1e-5,
) -> Tensor:
    normed = sorted(axis % x.ndim for axis in (range(x.ndim) if axes is None else axes))
    last = list(range(x.ndim - len(normed), x.ndim))
    shape = [x.shape[axis] for axis in normed]
    weight, bias = (None if each is None else each.reshape(shape) for each in (gamma, beta))
    result = functional.layer_norm(x.movedim(normed, last), shape, weight, bias, epsilon)
    return result.movedim(last, normed)


@op()
def batch_norm(
    x: Tensor,
    mean: Tensor,
    variance: Tensor,
    gamma: Tensor | None = None,
    beta: Tensor | None = None,
    epsilon: float = 1e-5,
) -> Tensor:
    centred = x - per_channel(mean, x)
    return _scale(centred * per_channel(torch.rsqrt(variance + epsilon), x), gamma, beta)


@op()
def instance_norm(
    x: Tensor, gamma: Tensor | None = None, beta: Tensor | None = None, epsilon: float = 1e-5
) -> Tensor:
    return _scale(functional.layer_norm(x, x.shape[2:], eps=epsilon), gamma, beta)


def _scale(x: Tensor, gamma: Tensor | None, beta: Tensor | None) -> Tensor:
    scaled = x if gamma is None else x * per_channel(gamma, x)
    return scaled if beta is None else scaled + per_channel(beta, x)


@op()
def l2_norm(x: Tensor, epsilon: float = 1e-6) -> Tensor:
    return x / torch.sqrt(x.square().sum((-3, -2, -1), keepdim=True) + epsilon)


@op()
def local_response_norm(
    x: Tensor, size: int, alpha: float = 1e-4, beta: float = 0.75, k: float = 1.0
) -> Tensor:
    return functional.local_response_norm(x, size, alpha, beta, k)
