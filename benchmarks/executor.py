"""Time of one prediction in the reference executor, against eager PyTorch on the same model.

The models have the layer sizes of the published ones and random weights, so nothing is downloaded.
"""

import argparse
import contextlib
import io
import logging
import statistics
import tempfile
import warnings
from pathlib import Path

import numpy as np
import torch
import transformers
from torch import Tensor, nn

from measuring import Row, print_table, timed
from shipworthy.coreml.executor import Program, load

TARGET = 1.5
LENGTH = 128


class FirstOutput(nn.Module):
    """A model as coremltools can convert it: with a ready mask, and one tensor as its result."""

    def __init__(self, model: nn.Module, mask: Tensor | None = None) -> None:
        super().__init__()
        self.model = model
        self.register_buffer("mask", mask)

    def forward(self, x: Tensor) -> Tensor:
        if self.mask is None:
            return self.model(x)[0]
        return self.model(x, attention_mask=self.mask, use_cache=False)[0]


def text_model(model: nn.Module, causal: bool) -> tuple[FirstOutput, Tensor]:
    mask = torch.full((1, 1, LENGTH, LENGTH), -1e4 * causal).triu(1)
    return FirstOutput(model, mask), torch.randint(30_000, (1, LENGTH), dtype=torch.int32)


def distilbert(layers: int | None) -> tuple[FirstOutput, Tensor]:
    config = transformers.DistilBertConfig(n_layers=layers or 6)
    return text_model(transformers.DistilBertForSequenceClassification(config), causal=False)


def distilgpt2(layers: int | None) -> tuple[FirstOutput, Tensor]:
    config = transformers.GPT2Config(n_layer=layers or 6)
    return text_model(transformers.GPT2LMHeadModel(config), causal=True)


def smollm2(layers: int | None) -> tuple[FirstOutput, Tensor]:
    config = transformers.LlamaConfig(
        vocab_size=49152,
        hidden_size=576,
        intermediate_size=1536,
        num_hidden_layers=layers or 30,
        num_attention_heads=9,
        num_key_value_heads=3,
        tie_word_embeddings=True,
    )
    return text_model(transformers.LlamaForCausalLM(config), causal=True)


def resnet18(layers: int | None) -> tuple[FirstOutput, Tensor]:
    config = transformers.ResNetConfig(
        layer_type="basic", depths=[2] * 4, hidden_sizes=[64, 128, 256, 512], num_labels=1000
    )
    model = transformers.ResNetForImageClassification(config)
    return FirstOutput(model), torch.randn(1, 3, 224, 224)


def whisper_encoder(layers: int | None) -> tuple[FirstOutput, Tensor]:
    config = transformers.WhisperConfig(encoder_layers=layers or 4, decoder_layers=0)
    return FirstOutput(transformers.WhisperModel(config).encoder), torch.randn(1, 80, 3000)


MODELS = {
    "distilbert": distilbert,
    "distilgpt2": distilgpt2,
    "smollm2": smollm2,
    "resnet18": resnet18,
    "whisper-encoder": whisper_encoder,
}


def convert(module: nn.Module, x: Tensor, precision: str, path: Path) -> Program:
    with contextlib.redirect_stderr(io.StringIO()):
        import coremltools as ct

        no_alias = {torch.ops.aten.alias.default: torch.clone}
        ct.convert(
            torch.export.export(module, (x,)).run_decompositions(no_alias),
            minimum_deployment_target=ct.target.iOS17,
            compute_precision=ct.precision.FLOAT16 if precision == "fp16" else ct.precision.FLOAT32,
            skip_model_load=True,
        ).save(str(path))
    return load(path)


def measure(name: str, precision: str, options: argparse.Namespace) -> Row:
    torch.manual_seed(0)
    module, x = MODELS[name](options.layers)
    with tempfile.TemporaryDirectory() as folder:
        program = convert(module.eval(), x, precision, Path(folder, "model.mlpackage"))
    with torch.inference_mode():
        expected = module.model(x)[0].numpy()
        inputs = {"x": x.numpy()}
        (found,) = program.predict(inputs).values()
        error = np.abs(found - expected).max() / np.abs(expected).max()
        # They take turns, so that a busy moment slows them alike.
        turns = [
            (timed(lambda: module.model(x)[0].shape), timed(lambda: len(program.predict(inputs))))
            for _ in range(options.repeats)
        ]
    eager, executor = (
        statistics.median(run.cpu_seconds if options.cpu_time else run.seconds for run in runs)
        for runs in zip(*turns, strict=True)
    )
    return Row(
        f"{name} {precision}, with a relative error of {error:.0e}",
        f"{executor / eager:.2f}× ({executor * 1000:.0f} ms against {eager * 1000:.0f} ms)",
        f"at most {TARGET}×",
        bool(executor / eager <= TARGET and error < 0.05),
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--models", nargs="+", choices=list(MODELS), default=list(MODELS))
    parser.add_argument("--precisions", nargs="+", choices=["fp16", "fp32"], default=["fp16"])
    parser.add_argument("--layers", type=int, help="fewer transformer layers, for a quick run")
    parser.add_argument("--repeats", type=int, default=5)
    parser.add_argument("--cpu-time", action="store_true", help="for a busy machine")
    options = parser.parse_args()
    warnings.simplefilter("ignore")
    logging.disable(logging.WARNING)
    rows = (measure(name, each, options) for name in options.models for each in options.precisions)
    print_table("The executor against eager PyTorch", rows)


if __name__ == "__main__":
    main()
