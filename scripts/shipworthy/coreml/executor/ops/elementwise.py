"""Arithmetic, comparisons and casts, element by element."""

from collections.abc import Callable

import torch
from torch import Tensor

from shipworthy.coreml.executor.ops.registry import op


def _unary(name: str, function: Callable[[Tensor], Tensor], *, exact: bool = False) -> None:
    @op(name, exact=exact)
    def kernel(x: Tensor) -> Tensor:
        return function(x)


def _binary(name: str, function: Callable[[Tensor, Tensor], Tensor]) -> None:
    @op(name)
    def kernel(x: Tensor, y: Tensor) -> Tensor:
        return function(x, y)


for _name in (
    *("abs", "acos", "asin", "atan", "atanh", "ceil", "cos", "cosh", "erf", "exp", "exp2"),
    *("floor", "logical_not", "sin", "sinh", "sqrt", "square", "tan", "tanh"),
):
    _unary(_name, getattr(torch, _name))

for _name in (
    *("add", "sub", "mul", "pow", "maximum", "minimum", "logical_and", "logical_or", "logical_xor"),
    *("greater", "greater_equal", "less", "less_equal", "not_equal"),
):
    _binary(_name, getattr(torch, _name))

_unary("identity", lambda x: x, exact=True)
_binary("equal", torch.eq)
_binary("floor_div", torch.floor_divide)
_binary("mod", torch.remainder)
_binary("real_div", lambda x, y: x / y if x.is_floating_point() else x.double() / y)


@op()
def sign(x: Tensor) -> Tensor:
    # torch.sign turns NaN into 0, which would hide it.
    return torch.where(x.isnan(), x, x.sign())


@op("round")
def round_(x: Tensor) -> Tensor:
    return torch.round(x)


@op()
def inverse(x: Tensor, epsilon: float = 1e-4) -> Tensor:
    return torch.reciprocal(x + epsilon)


@op()
def log(x: Tensor, epsilon: float = 1e-45) -> Tensor:
    return torch.log(x + epsilon)


@op()
def rsqrt(x: Tensor, epsilon: float = 1e-12) -> Tensor:
    return torch.rsqrt(x + epsilon)


@op(exact=True)
def clip(x: Tensor, alpha: Tensor, beta: Tensor) -> Tensor:
    return torch.clamp(x, alpha, beta)


@op(exact=True)
def threshold(x: Tensor, alpha: Tensor) -> Tensor:
    return torch.maximum(x, alpha)


@op(exact=True)
def select(cond: Tensor, a: Tensor, b: Tensor) -> Tensor:
    return torch.where(cond.bool(), a, b)


@op()
def cast(x: Tensor, dtype: str) -> Tensor:
    # Every result is converted to the dtype that its op declares.
    return x
