"""Whisper's encoder for the task `custom`.

models:
  whisper:
    task: custom
    checkpoint: examples/whisper_encoder.py:build
    reads: openai/whisper-tiny
"""

from pathlib import Path

import numpy as np
import torch
from transformers import WhisperFeatureExtractor, WhisperModel

RATE = 16_000


def build(checkpoint: Path) -> tuple[torch.nn.Module, list[dict[str, torch.Tensor]]]:
    """The audio is synthetic: a rising tone, and noise. Use your own recordings."""
    encoder = WhisperModel.from_pretrained(checkpoint, attn_implementation="eager").encoder
    extract = WhisperFeatureExtractor.from_pretrained(checkpoint)
    seconds = np.arange(5 * RATE) / RATE
    sounds = [
        0.3 * np.sin(2 * np.pi * (200 + 150 * seconds) * seconds),
        np.random.randn(30 * RATE) / 10,
    ]
    return encoder, [dict(extract(s, sampling_rate=RATE, return_tensors="pt")) for s in sounds]
