"""Load a model and its tokenizer, refusing those whose perplexity would mean nothing."""

from pathlib import Path
from typing import Any

import torch
from transformers import AutoModelForCausalLM, AutoTokenizer

from shipworthy.core.errors import CannotCheck, cause_of
from shipworthy.corpus.settings import ScoreSettings

DTYPES = {"fp32": torch.float32, "bf16": torch.bfloat16}


def choose_device(wanted: str) -> torch.device:
    present = {
        "cuda": torch.cuda.is_available(),
        "mps": torch.backends.mps.is_available(),
        "cpu": True,
    }
    if wanted == "auto":
        return torch.device(next(name for name, found in present.items() if found))
    if not present[wanted]:
        raise CannotCheck(f"The config asks for `device: {wanted}`, but PyTorch finds none here.")
    return torch.device(wanted)


def load(folder: Path, settings: ScoreSettings) -> tuple[Any, Any]:
    """The model, on its device, and the tokenizer."""
    name, device = settings.model, choose_device(settings.device)
    if (folder / "adapter_config.json").exists():
        raise CannotCheck(f"{name} is an adapter; merge it into its base model first.")
    options = {"local_files_only": True, "trust_remote_code": settings.trust_remote_code}
    try:
        model, loading = AutoModelForCausalLM.from_pretrained(
            folder, dtype=DTYPES[settings.dtype], output_loading_info=True, **options
        )
        tokenizer = AutoTokenizer.from_pretrained(folder, **options)
    except Exception as error:
        raise CannotCheck(
            f"{name} does not load as a causal language model: {cause_of(error)}"
        ) from error
    # transformers makes up both missing weights and a missing vocabulary, and only warns.
    if missing := sorted(loading["missing_keys"]):
        raise CannotCheck(f"{name} lacks {len(missing)} of its weights, such as {missing[0]}.")
    sample = tokenizer("The day was long. 1 2 3", add_special_tokens=False)["input_ids"]
    if not set(sample) - set(tokenizer.all_special_ids):
        raise CannotCheck(f"{name} has no tokenizer files, or a tokenizer that knows no text.")
    return model.to(device).eval(), tokenizer


def context_length(model: Any) -> int | None:
    config = model.config.get_text_config()
    names = ("max_position_embeddings", "max_seq_len", "context_length")
    limits = (getattr(config, name, None) for name in names)
    return next((limit for limit in limits if isinstance(limit, int) and limit > 1), None)
