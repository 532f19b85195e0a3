"""Watch a `GRPOTrainer` sample, reward and train. It draws no random number and alters no value.

No one method sees a whole rollout, so five are wrapped, on the instance alone.
"""

import copy
import math
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial, wraps
from typing import Any

import numpy as np
import torch

ROW = "shipworthy_row"


@dataclass
class Sample:
    """One rollout as the trainer had it."""

    prompt_ids: list[int]
    completion_ids: list[int]
    mask: list[int]
    messages: Any
    spans: list[dict[str, Any]]
    task: dict[str, Any] = field(default_factory=dict)
    rewards: list[float | None] = field(default_factory=list)
    score: dict[str, Any] | None = None
    advantage: float = 0.0
    excluded: bool = False


def shortest(values: torch.Tensor) -> list[float]:
    """Each float32 as the shortest decimal that stands for it: 0.4, not 0.4000000059604645."""
    return [float(str(value)) for value in values.detach().float().cpu().numpy().astype(np.float32)]


class Tap:
    """Hands each generated batch to `deliver`, with its step, once the loss has seen all of it."""

    def __init__(
        self, trainer: Any, deliver: Callable[[int, list[Sample]], None], *, training: bool = True
    ) -> None:
        self._trainer, self._deliver, self._training = trainer, deliver, training
        self._turns: list[list[dict[str, Any]]] = []
        self._batch: list[Sample] = []
        self._unseen: set[int] = set()
        self._step = 0
        self._wrappers: dict[str, Callable[..., Any]] = {
            "_generate_and_score_completions": self._generate_and_score,
            "_generate": self._generate,
            "_generate_single_turn": self._turn,
            "_calculate_rewards": self._rewards,
            "compute_loss": self._loss,
        }

    def __enter__(self) -> "Tap":
        self._own = {n: vars(self._trainer)[n] for n in self._wrappers if n in vars(self._trainer)}
        for name, wrapper in self._wrappers.items():
            setattr(self._trainer, name, self._wrap(getattr(self._trainer, name), wrapper))
        return self

    def __exit__(self, failure: object, *details: object) -> None:
        for name in self._wrappers:
            delattr(self._trainer, name)
        vars(self._trainer).update(self._own)
        if failure is None:
            self._flush()

    def _wrap(self, method: Callable[..., Any], wrapper: Callable[..., Any]) -> Callable[..., Any]:
        @wraps(method)
        def watched(*args: Any, **kwargs: Any) -> Any:
            wanted = self._trainer.model.training == self._training
            return (partial(wrapper, method) if wanted else method)(*args, **kwargs)

        return watched

    def _flush(self) -> None:
        batch, self._batch = self._batch, []
        if batch:
            self._deliver(self._step, batch)

    def _generate_and_score(self, method: Callable[..., Any], inputs: list[Any]) -> Any:
        self._flush()
        self._step = self._trainer.state.global_step
        tasks = copy.deepcopy(inputs)
        output = method(inputs)
        advantages = shortest(output["advantages"])
        for sample, task, advantage in zip(self._batch, tasks, advantages, strict=True):
            sample.task, sample.advantage = task, advantage
        self._note_exclusions(self._batch, output["completion_mask"])
        # Rows are shuffled on their way to the loss, and are often equal.
        output[ROW] = torch.arange(len(tasks), device=output["advantages"].device)
        self._unseen = set(range(len(tasks)))
        return output

    def _note_exclusions(self, samples: list[Sample], masks: torch.Tensor) -> None:
        for sample, mask in zip(samples, masks, strict=True):
            sample.excluded = not mask.any()

    def _generate(self, method: Callable[..., Any], prompts: list[Any]) -> Any:
        self._turns = []
        output = method(prompts)
        prompt_ids, completion_ids, masks, completions = copy.deepcopy(output[:4])
        for row, (prompt, completion) in enumerate(zip(prompt_ids, completion_ids, strict=True)):
            mask = masks[row] if masks else [1] * len(completion)
            self._batch.append(Sample(prompt, completion, mask, completions[row], []))
        for turn in self._turns:
            _assign(turn, self._batch, first=turn is self._turns[0])
        return output

    def _turn(
        self, method: Callable[..., Any], contexts: list[Any], *rest: Any, **more: Any
    ) -> Any:
        model = self._trainer.model
        sampler = model.get_base_model() if hasattr(model, "get_base_model") else model
        chosen: list[torch.Tensor] = []
        latest: list[torch.Tensor] = []

        def after_forward(module: Any, args: Any, kwargs: dict[str, Any], output: Any) -> None:
            # The token drawn from one distribution is the input of the next pass.
            if latest:
                chosen.append(latest.pop().gather(1, kwargs["input_ids"][:, -1:]))
            temperature = self._trainer.generation_config.temperature
            latest.append((output.logits[:, -1].float() / temperature).log_softmax(-1))

        with sampler.register_forward_hook(after_forward, with_kwargs=True):
            output = method(contexts, *rest, **more)
        last = torch.tensor([ids[-1:] for ids in output[0]], device=latest[0].device)
        logprobs = torch.cat([*chosen, latest[0].gather(1, last)], dim=1)
        self._turns.append(
            [
                {
                    "prompt_ids": list(context),
                    "sampled_completion_ids": list(ids),
                    "logprobs": shortest(row[: len(ids)]),
                }
                for context, ids, row in zip(contexts, output[0], logprobs, strict=True)
            ]
        )
        return output

    def _rewards(self, method: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
        rewards = method(*args, **kwargs)
        for row, sample in enumerate(self._batch):
            sample.rewards = [None if math.isnan(r) else r for r in shortest(rewards[row])]
            environment = self._trainer.environments and self._trainer.environments[row]
            if hasattr(environment, "_score"):
                sample.score = copy.deepcopy(environment._score(sample.messages))
        return rewards

    def _loss(
        self, method: Callable[..., Any], model: Any, inputs: Any, *rest: Any, **more: Any
    ) -> Any:
        """What the loss is given is what is recorded, in case anything changed it on the way."""
        masks = inputs["completion_mask"] * inputs.get("tool_mask", 1)
        advantages = shortest(inputs["advantages"])
        for place, row in enumerate(inputs[ROW].tolist()):
            if row in self._unseen:
                self._unseen.remove(row)
                sample = self._batch[row]
                sample.advantage = advantages[place]
                used = inputs["completion_mask"][place].nonzero()
                sample.excluded = len(used) == 0
                if not sample.excluded:
                    length = max(len(sample.completion_ids), int(used[-1]) + 1)
                    sample.completion_ids = inputs["completion_ids"][place, :length].tolist()
                    sample.mask = masks[place, :length].int().tolist()
        if not self._unseen:
            self._flush()
        return method(model, {k: v for k, v in inputs.items() if k != ROW}, *rest, **more)


def _assign(turn: list[dict[str, Any]], batch: list[Sample], *, first: bool) -> None:
    """Give each of a turn's spans to its rollout. Later turns keep the order but skip rollouts."""
    waiting = iter(batch)
    for span in turn:
        context, sampled = span["prompt_ids"], span["sampled_completion_ids"]
        for sample in waiting:
            offset = len(context) - len(sample.prompt_ids)
            kept = sample.completion_ids[offset : offset + len(sampled)]
            if first or (
                offset > sample.spans[-1]["offset"]
                and sample.prompt_ids + sample.completion_ids[:offset] == context
                and kept == sampled[: len(kept)]
            ):
                sample.spans.append({**span, "offset": offset, "retained_tokens": len(kept)})
                break
