"""A model for the task `custom` that is right in fp32 and converts to fp16 without a warning.

One of its features is about 500, as in many language models. The norm squares it, which fp16
cannot hold. With `repair: false` the check fails and names that op; with repair it passes.
"""

import torch


class RMSNorm(torch.nn.Module):
    def forward(self, x: torch.Tensor) -> torch.Tensor:
        return x * torch.rsqrt(x.pow(2).mean(-1, keepdim=True) + 1e-6)


class Block(torch.nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.norm = RMSNorm()
        self.project = torch.nn.Linear(width, width)

    def forward(self, features: torch.Tensor) -> torch.Tensor:
        return self.project(self.norm(features))


def build() -> tuple[torch.nn.Module, list[torch.Tensor]]:
    cases = [torch.randn(1, 8, 64) * 20 for _ in range(4)]
    for features in cases:
        features[..., 0] += 500
    return Block(64), cases
