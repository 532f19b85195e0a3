"""The tanh form of GELU, computed faster than by transformers or by PyTorch on a CPU."""

import math
from typing import Any

import torch
from torch import Tensor
from transformers.activations import GELUTanh, NewGELUActivation

# A stretch of this many numbers stays in a core's own cache from one operation to the next.
_STRETCH_PER_THREAD = 2**16
_SLOPE = 2 * math.sqrt(2 / math.pi)
_CUBIC = 0.044715


class Gelu(torch.nn.Module):
    """(1 + tanh u) / 2 is sigmoid 2u, which a CPU computes three times as fast. Works in place."""

    def forward(self, values: Tensor) -> Tensor:
        if values.device.type != "cpu" or values.dtype != torch.float32:
            return torch.nn.functional.gelu(values, approximate="tanh")
        values, slope = values.contiguous(), values.new_tensor(_SLOPE)
        for x in values.view(-1).split(_STRETCH_PER_THREAD * torch.get_num_threads()):
            x.mul_(torch.addcmul(slope, x, x, value=_SLOPE * _CUBIC).mul_(x).sigmoid_())
        return values


def swap_gelus(model: Any) -> list[tuple[torch.nn.Module, str, torch.nn.Module]]:
    """Put `Gelu` in place of the model's own. Gives the parent, name and module of each."""
    found = [
        (parent, name, child)
        for parent in model.modules()
        for name, child in parent.named_children()
        if isinstance(child, NewGELUActivation | GELUTanh)
    ]
    for parent, name, _ in found:
        setattr(parent, name, Gelu())
    return found
