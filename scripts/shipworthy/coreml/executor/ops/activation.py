"""Activation functions."""

import torch
from torch import Tensor
from torch.nn import functional

from shipworthy.coreml.executor.ops.registry import choose, op


def per_channel(values: Tensor, x: Tensor) -> Tensor:
    """One value for each channel, shaped to broadcast over the second axis of `x`."""
    return values.reshape(-1, *[1] * (x.ndim - 2))


@op(exact=True)
def relu(x: Tensor) -> Tensor:
    return torch.relu(x)


@op(exact=True)
def relu6(x: Tensor) -> Tensor:
    return functional.relu6(x)


@op()
def clamped_relu(x: Tensor, alpha: float, beta: float) -> Tensor:
    return functional.leaky_relu(x, alpha).clamp(max=beta)


@op()
def leaky_relu(x: Tensor, alpha: float = 0.01) -> Tensor:
    return functional.leaky_relu(x, alpha)


@op()
def prelu(x: Tensor, alpha: Tensor) -> Tensor:
    return torch.where(x < 0, x * per_channel(alpha, x), x)


@op(exact=True)
def thresholded_relu(x: Tensor, alpha: float = 1.0) -> Tensor:
    return x.masked_fill(x < alpha, 0)


@op()
def elu(x: Tensor, alpha: float = 1.0) -> Tensor:
    return functional.elu(x, alpha)


@op()
def gelu(x: Tensor, mode: str = "EXACT") -> Tensor:
    if mode == "SIGMOID_APPROXIMATION":
        return x * torch.sigmoid(1.702 * x)
    approximate = choose("mode", mode, {"exact": "none", "tanh_approximation": "tanh"})
    return functional.gelu(x, approximate=approximate)


@op()
def silu(x: Tensor) -> Tensor:
    return functional.silu(x)


@op()
def sigmoid(x: Tensor) -> Tensor:
    return torch.sigmoid(x)


@op()
def sigmoid_hard(x: Tensor, alpha: float = 0.2, beta: float = 0.5) -> Tensor:
    return (alpha * x + beta).clamp(0, 1)


@op()
def linear_activation(x: Tensor, alpha: float, beta: float = 0.0) -> Tensor:
    return alpha * x + beta


@op()
def scaled_tanh(x: Tensor, alpha: float = 1.0, beta: float = 1.0) -> Tensor:
    return alpha * torch.tanh(beta * x)


@op()
def softplus(x: Tensor) -> Tensor:
    return functional.softplus(x)


@op()
def softplus_parametric(x: Tensor, alpha: Tensor, beta: Tensor) -> Tensor:
    return per_channel(alpha, x) * functional.softplus(per_channel(beta, x) * x)


@op()
def softsign(x: Tensor) -> Tensor:
    return x / (1 + x.abs())


@op()
def softmax(x: Tensor, axis: int = -1) -> Tensor:
    return torch.softmax(x, axis)
