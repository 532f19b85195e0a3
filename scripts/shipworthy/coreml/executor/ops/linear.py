"""Matrix products and attention."""

import torch
from torch import Tensor
from torch.nn import functional

from shipworthy.coreml.executor.ops.registry import op


@op()
def linear(x: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    # From iOS 17 on, the weight and bias may be integers though x is not.
    common = torch.promote_types(x.dtype, weight.dtype)
    return functional.linear(
        x.to(common), weight.to(common), None if bias is None else bias.to(common)
    )


@op()
def matmul(x: Tensor, y: Tensor, transpose_x: bool = False, transpose_y: bool = False) -> Tensor:
    left = x.mT if transpose_x and x.ndim > 1 else x
    right = y.mT if transpose_y and y.ndim > 1 else y
    common = torch.promote_types(x.dtype, y.dtype)
    return left.to(common) @ right.to(common)


@op()
def einsum(values: list[Tensor], equation: str) -> Tensor:
    return torch.einsum(equation, *values)


@op()
def scaled_dot_product_attention(
    query: Tensor, key: Tensor, value: Tensor, attn_mask: Tensor | None = None
) -> Tensor:
    # Written out, because PyTorch's own gives zeros for a row that is all masked, not NaN.
    scores = (query * query.shape[-1] ** -0.5) @ key.mT
    if attn_mask is not None:
        is_flag = attn_mask.dtype is torch.bool
        scores += torch.where(attn_mask, 0.0, -torch.inf) if is_flag else attn_mask
    return torch.softmax(scores, -1) @ value
