"""Whole models, converted by coremltools and saved, against eager PyTorch."""

import coremltools as ct
import numpy as np
import pytest
import torch
import transformers

from tests.coreml.executor.packages import from_torch

LENGTH = 12
DECODER = {
    "vocab_size": 100,
    "hidden_size": 32,
    "intermediate_size": 48,
    "num_hidden_layers": 1,
    "num_attention_heads": 4,
    "num_key_value_heads": 2,
    "initializer_range": 0.2,
}
CONFIGS = {
    "distilbert": {"vocab_size": 100, "dim": 32, "hidden_dim": 48, "n_layers": 1, "n_heads": 4},
    "gpt2": {"vocab_size": 100, "n_embd": 32, "n_layer": 1, "n_head": 4},
    "llama": DECODER,
    "qwen2": DECODER,
    "qwen3": {**DECODER, "head_dim": 8},
}


class Masked(torch.nn.Module):
    def __init__(self, model):
        super().__init__()
        self.model = model

    def forward(self, input_ids, attention_mask):
        allowed = attention_mask[:, None, None, :].float().expand(1, 1, LENGTH, LENGTH)
        if self.model.config.model_type != "distilbert":
            allowed = allowed * torch.ones(LENGTH, LENGTH).tril()
        return self.model(input_ids, attention_mask=(1 - allowed) * -1e4, use_cache=False)[0]


@pytest.mark.parametrize(
    ("family", "fp16", "target"),
    [
        ("distilbert", True, ct.target.iOS17),
        ("gpt2", False, ct.target.iOS17),
        ("qwen3", True, ct.target.iOS18),
        pytest.param("llama", False, ct.target.iOS16, marks=pytest.mark.slow),
        pytest.param("qwen2", False, ct.target.iOS17, marks=pytest.mark.slow),
    ],
)
def test_transformer_matches_pytorch_on_padded_input(family, fp16, target, tmp_path):
    torch.manual_seed(0)
    config = transformers.AutoConfig.for_model(family, **CONFIGS[family])
    model = transformers.AutoModel.from_config(config).eval()
    ids = torch.randint(100, (1, LENGTH), dtype=torch.int32)
    example = (torch.zeros_like(ids), torch.ones_like(ids))
    program = from_torch(Masked(model), example, tmp_path / "m.mlpackage", target, fp16=fp16)

    mask = (torch.arange(LENGTH) < 7).int()[None]
    (found,) = program.predict({"input_ids": ids.numpy(), "attention_mask": mask.numpy()}).values()

    with torch.no_grad():
        expected = model(ids[:, :7])[0].numpy()
    error = np.abs(found[:, :7] - expected).max()
    assert 1e-4 < error < 2e-2 if fp16 else error < 2e-5


def resnet():
    config = transformers.ResNetConfig(
        layer_type="basic", depths=[1, 1], hidden_sizes=[8, 16], embedding_size=8
    )
    return transformers.ResNetForImageClassification(config), torch.randn(1, 3, 33, 33)


def whisper_encoder():
    config = transformers.WhisperConfig(
        d_model=24, encoder_layers=1, decoder_layers=0, encoder_ffn_dim=32, max_source_positions=10
    )
    return transformers.WhisperModel(config).encoder, torch.randn(1, 80, 20)


@pytest.mark.parametrize("make", [resnet, whisper_encoder])
def test_convolutional_model_matches_pytorch(make, tmp_path):
    torch.manual_seed(0)
    model, x = make()
    program = from_torch(model, (torch.zeros_like(x),), tmp_path / "m.mlpackage")

    (found,) = program.predict({program.inputs[0].name: x.numpy()}).values()

    np.testing.assert_allclose(found, model(x)[0].detach(), atol=2e-5)
