"""Whole models, converted by coremltools and saved, against eager PyTorch."""

import coremltools as ct
import numpy as np
import pytest
import torch
import transformers

from shipworthy.coreml.executor import load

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


def convert(module, example, path, precision, target=ct.target.iOS17):
    exported = torch.export.export(module.eval(), example).run_decompositions({})
    ct.convert(
        exported,
        outputs=[ct.TensorType("out")],
        minimum_deployment_target=target,
        compute_precision=precision,
        skip_model_load=True,
    ).save(str(path))
    return load(path)


@pytest.mark.parametrize(
    ("family", "precision", "target"),
    [
        ("distilbert", ct.precision.FLOAT16, ct.target.iOS17),
        ("gpt2", ct.precision.FLOAT32, ct.target.iOS17),
        ("qwen3", ct.precision.FLOAT16, ct.target.iOS18),
        pytest.param("llama", ct.precision.FLOAT32, ct.target.iOS16, marks=pytest.mark.slow),
        pytest.param("qwen2", ct.precision.FLOAT32, ct.target.iOS17, marks=pytest.mark.slow),
    ],
)
def test_transformer_matches_pytorch_on_padded_input(family, precision, target, tmp_path):
    torch.manual_seed(0)
    config = transformers.AutoConfig.for_model(family, **CONFIGS[family])
    model = transformers.AutoModel.from_config(config).eval()
    ids = torch.randint(100, (1, LENGTH), dtype=torch.int32)
    example = (torch.zeros_like(ids), torch.ones_like(ids))
    program = convert(Masked(model), example, tmp_path / "m.mlpackage", precision, target)

    mask = (torch.arange(LENGTH) < 7).int()[None]
    found = program.predict({"input_ids": ids.numpy(), "attention_mask": mask.numpy()})["out"]

    with torch.no_grad():
        expected = model(ids[:, :7])[0].numpy()
    error = np.abs(found[:, :7] - expected).max()
    assert error < 2e-5 if precision == ct.precision.FLOAT32 else 1e-4 < error < 2e-2
