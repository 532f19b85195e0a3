"""The ways to run `GRPOTrainer` that the recorder cannot give a true account of."""

from typing import Any

import trl
from datasets import Dataset

SUPPORTED_TRL = "1.20."
_PLAIN_GENERATION_KEYS = {
    "eos_token_id",
    "temperature",
    "top_p",
    "top_k",
    "min_p",
    "repetition_penalty",
    "suppress_tokens",
}


class UnsupportedMode(ValueError):
    """The recorder refuses this trainer, before anything is written or trained."""


def refuse_unsupported(trainer: Any) -> None:
    if not isinstance(trainer, trl.GRPOTrainer):
        raise UnsupportedMode(f"Expected a GRPOTrainer, found {type(trainer).__name__}.")
    if not trl.__version__.startswith(SUPPORTED_TRL):
        raise UnsupportedMode(f"The recorder needs TRL {SUPPORTED_TRL}x, not {trl.__version__}.")
    args, data = trainer.args, trainer.train_dataset
    every, accumulated = (
        args.steps_per_generation * args.num_iterations,
        args.gradient_accumulation_steps,
    )
    odd_keys = sorted(set(args.generation_kwargs or ()) - _PLAIN_GENERATION_KEYS)
    adapter = getattr(trainer.model, "active_peft_config", None)
    refused = {
        "use_vllm": args.use_vllm,
        "continuous batching": args.use_transformers_continuous_batching,
        "rollout_func": trainer.rollout_func is not None,
        "more than one process": trainer.accelerator.num_processes > 1,
        "DeepSpeed or FSDP": trainer.is_deepspeed_enabled or trainer.is_fsdp_enabled,
        "a multimodal processor": trainer._is_vlm,
        "several environments": trainer._multi_environment,
        "a quantized model": getattr(trainer.model, "is_quantized", False),
        "an adapter other than LoRA": adapter is not None and adapter.peft_type != "LORA",
        "a streamed dataset": not isinstance(data, Dataset),
        "remove_unused_columns": args.remove_unused_columns,
        "auto_find_batch_size": args.auto_find_batch_size,
        "load_best_model_at_end": args.load_best_model_at_end,
        f"generation_kwargs {odd_keys}": odd_keys,
        "generation that is out of step with gradient accumulation": every % accumulated
        and accumulated % every,
        "a trainer that is recorded already": "train" in vars(trainer),
    }
    if modes := [mode for mode, used in refused.items() if used]:
        raise UnsupportedMode(f"The recorder does not support {'; '.join(modes)}.")
