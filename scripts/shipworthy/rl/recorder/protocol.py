"""Read from a trainer how it is going to sample, reward and train."""

from importlib import metadata
from typing import Any

import torch
from transformers.utils import get_json_schema

SAMPLING = ("temperature", "top_p", "top_k", "min_p")
_LIBRARIES = ("shipworthy", "trl", "transformers", "peft", "torch", "tokenizers")


def environment_class(trainer: Any) -> type | None:
    return type(trainer._environment_pool[None][0]) if trainer.environment_factories else None


def training_settings(trainer: Any) -> dict[str, Any]:
    """The `training` object of the manifest. The number of steps is known once training begins."""
    args, environment = trainer.args, environment_class(trainer)
    every = args.steps_per_generation * args.num_iterations
    aligned = every % args.gradient_accumulation_steps == 0
    weights = args.reward_weights or []
    return {
        "max_steps": trainer.state.max_steps,
        "num_generations": args.num_generations,
        "max_completion_length": args.max_completion_length,
        "max_tool_calling_iterations": args.max_tool_calling_iterations,
        **{key: getattr(trainer.generation_config, key) for key in SAMPLING},
        "generation_interval": max(1, every // args.gradient_accumulation_steps),
        "groups_per_step": args.generation_batch_size // args.num_generations if aligned else None,
        "stop_token_ids": sorted({token for token in trainer.eos_token_ids if token is not None}),
        "mask_truncated_completions": args.mask_truncated_completions,
        "advantage_scaling": "normalize-then-sum"
        if args.multi_objective_aggregation == "normalize_then_sum"
        else {"group": "group", "batch": "batch", "none": "none"}[args.scale_rewards],
        "reward_functions": [
            {"name": name, "weight": weights[place] if place < len(weights) else 1.0}
            for place, name in enumerate(trainer.reward_func_names)
        ],
        "environment": environment and f"{environment.__module__}.{environment.__qualname__}",
        "tools": [get_json_schema(tool) for tool in trainer.tools],
        "precision": _precision(trainer),
        "dropout": _has_dropout(trainer.model),
        "learning_rate": args.learning_rate,
        "beta": args.beta,
        "loss_type": args.loss_type,
        "seed": args.seed,
    }


def _precision(trainer: Any) -> str:
    args, dtype = trainer.args, trainer.model.dtype
    if args.fp16 or dtype == torch.float16:
        return "float16"
    if args.bf16 or dtype == torch.bfloat16:
        return "bfloat16"
    return "tf32" if args.tf32 else "float32"


def _has_dropout(model: Any) -> bool:
    """TRL samples in training mode, so dropout makes a token's logprob a random number."""
    rates = (
        module.p
        if isinstance(module, torch.nn.Dropout)
        else getattr(module, "attention_dropout", 0)
        for module in model.modules()
    )
    return any(isinstance(rate, float) and rate > 0 for rate in rates)


def lora_settings(model: Any) -> dict[str, Any] | None:
    config = getattr(model, "active_peft_config", None)
    keys = ("r", "lora_alpha", "lora_dropout", "target_modules")
    return config and {key: getattr(config, key) for key in keys}


def dependencies() -> dict[str, str]:
    return {name: metadata.version(name) for name in _LIBRARIES}
