"""Call a transformer in the form that Core ML converts: a finite 4D mask and no cache."""

from typing import Any

import torch

# The usual finfo.min is minus infinity in fp16, where it makes NaN of a row that it fills.
MASKED = -1e4


def is_causal(model: Any) -> bool:
    return any(getattr(module, "is_causal", False) is True for module in model.modules())


class Backbone(torch.nn.Module):
    """Gives the model's own output for right-padded inputs."""

    def __init__(self, model: Any, causal: bool) -> None:
        super().__init__()
        model.set_attn_implementation("eager")
        self.model = model
        self.causal = causal
        self.additive = causal or self._takes_an_additive_mask()

    def _takes_an_additive_mask(self) -> bool:
        """Some encoders, such as DeBERTa and MPNet, misread or refuse it and build their own."""
        ids = torch.arange(4)[None] + self.model.get_input_embeddings().num_embeddings // 2
        mask = torch.tensor([[1, 1, 1, 0]])
        try:
            own = self.model(input_ids=ids, attention_mask=mask)[0]
            return torch.allclose(
                self.model(input_ids=ids, attention_mask=self._masks(mask))[0], own
            )
        except (RuntimeError, ValueError, IndexError):
            return False

    def forward(self, input_ids: torch.Tensor, attention_mask: torch.Tensor) -> Any:
        extra = {"use_cache": False} if self.causal else {}
        mask = self._masks(attention_mask) if self.additive else attention_mask
        return self.model(input_ids=input_ids, attention_mask=mask, **extra)

    def _masks(self, attention_mask: torch.Tensor) -> torch.Tensor | dict[str, torch.Tensor]:
        config, length = self.model.config, attention_mask.shape[1]
        places = torch.arange(length, dtype=torch.float32)
        behind = places[:, None] - places[None, :]
        keys = attention_mask.to(torch.float32)[:, None, None, :]

        def mask(window: int) -> torch.Tensor:
            seen = (behind.abs() < window).to(torch.float32)
            if self.causal:
                seen = seen * (behind >= 0).to(torch.float32)
            return (1 - keys * seen) * MASKED

        window = getattr(config, "sliding_window", None)
        kinds = set(getattr(config, "layer_types", None) or ["sliding_attention"])
        if not window or window >= length or "sliding_attention" not in kinds:
            return mask(length)
        # An encoder's window is a distance to either side; a decoder's counts the token itself.
        sliding = mask(window if self.causal else window + 1)
        if not getattr(config, "layer_types", None):
            return sliding
        return {"full_attention": mask(length), "sliding_attention": sliding}
