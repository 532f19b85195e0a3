"""Attention over a pack, through transformers' attention interface.

Each window is given to the model's own attention function with the model's own mask, so sliding
windows, soft-capping and grouped queries stay as the model defines them.
"""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

import torch
from torch import Tensor
from transformers import AttentionInterface, AttentionMaskInterface
from transformers.integrations.sdpa_attention import sdpa_attention_forward
from transformers.masking_utils import sdpa_mask

from shipworthy.corpus.scoring.packs import Pack

NAME = "shipworthy_packed"


class Layout:
    """Which places of a pack ask, and which they may look at."""

    def __init__(self, pack: Pack, eager: bool, device: torch.device) -> None:
        self.eager = eager
        self.calls = 0
        self.longest = max(len(segment.places) for segment in pack.segments)
        self.parts: list[tuple[slice, slice | Tensor, int]] = []
        for segment in pack.segments:
            if len(own := segment.places[segment.shared :]):
                asking = slice(int(own[0]), int(own[-1]) + 1)
                seen = torch.from_numpy(segment.places).to(device) if segment.shared else asking
                self.parts.append((asking, seen, segment.shared))


_LAYOUT: ContextVar[Layout] = ContextVar("layout")


@contextmanager
def attending(layout: Layout) -> Iterator[None]:
    token = _LAYOUT.set(layout)
    try:
        yield
    finally:
        _LAYOUT.reset(token)


def _mask(**arguments: Any) -> Tensor | None:
    """The model's mask for the longest window alone, or None where it is the plain causal one."""
    longest = _LAYOUT.get().longest
    mask: Tensor | None = sdpa_mask(
        **{**arguments, "q_length": longest, "kv_length": longest, "attention_mask": None}
    )
    return mask


def _attend(
    module: torch.nn.Module,
    query: Tensor,
    key: Tensor,
    value: Tensor,
    attention_mask: Tensor | None,
    **options: Any,
) -> tuple[Tensor, None]:
    layout = _LAYOUT.get()
    layout.calls += 1
    attend: Callable[..., tuple[Tensor, Any]] = (
        sys.modules[type(module).__module__].eager_attention_forward
        if layout.eager
        else sdpa_attention_forward
    )
    output = query.new_empty(1, query.shape[2], query.shape[1], value.shape[3])
    for asking, seen, shared in layout.parts:
        asked = query[:, :, asking]
        mask = _part_of(attention_mask, asked, shared, layout.eager)
        output[:, asking] = attend(
            module, asked, key[:, :, seen], value[:, :, seen], mask, **options
        )[0]
    return output, None


def _part_of(mask: Tensor | None, asked: Tensor, shared: int, additive: bool) -> Tensor | None:
    length = shared + asked.shape[2]
    if mask is not None:
        mask = mask[:, :, shared:length, :length]
    elif shared or additive:
        mask = asked.new_ones(1, 1, length - shared, length, dtype=torch.bool).tril(shared)
    if mask is None or not additive or mask.dtype != torch.bool:
        return mask
    return asked.new_zeros(mask.shape).masked_fill(~mask, torch.finfo(asked.dtype).min)


AttentionInterface.register(NAME, _attend)
AttentionMaskInterface.register(NAME, _mask)
