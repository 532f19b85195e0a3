"""How reward, signal, truncation, tool errors and length move over a run."""

import math
import re
from collections import Counter, defaultdict
from collections.abc import Iterable

from shipworthy.core.values import Model
from shipworthy.rl.checks.groups import Group
from shipworthy.rl.rollout import Rollout

# TRL writes a tool's exception as {'error': ...}; other trainers begin with the word.
_TOOL_ERROR = re.compile(r"""\s*(\{\s*['"]error['"]\s*:|\w*error\b)""", re.IGNORECASE)

Sums = defaultdict[str, float]


class Point(Model):
    """One step, or the whole run. A rate is None where nothing records what it needs."""

    step: int | None
    rollouts: int
    groups: int
    mean_reward: float | None
    reward_std: float | None
    strict_success: float | None
    no_signal_share: float | None
    truncation_rate: float | None
    tool_error_rate: float | None
    mean_length: float | None


class Curves:
    def __init__(self) -> None:
        self._steps: dict[int | None, Sums] = defaultdict(lambda: defaultdict(float))
        self.tokens: Counter[str] = Counter()

    def add(self, rollout: Rollout) -> None:
        sums = self._steps[rollout.step]
        sums["rollouts"] += 1
        for name, value in (
            ("reward", rollout.reward),
            ("strict", rollout.strict_reward),
            ("truncated", rollout.truncated),
        ):
            if value is not None:
                sums[name] += value
                sums[f"{name} squared"] += value * value
                sums[f"{name} count"] += 1
        for message in rollout.messages:
            if message.role == "tool":
                sums["tool error"] += bool(_TOOL_ERROR.match(message.text))
                sums["tool error count"] += 1
            elif message.role == "assistant":
                sums["characters"] += len(message.text)
        for tokens in rollout.tokens:
            sums["tokens"] += tokens.assistant_tokens
            self.tokens["assistant_tokens"] += tokens.assistant_tokens
            self.tokens["external_tokens"] += tokens.external_tokens
        sums["tokens count"] += bool(rollout.tokens)

    @property
    def length_unit(self) -> str:
        return "tokens" if self.tokens else "characters"

    def points(self, groups: Iterable[Group]) -> tuple[list[Point], Point]:
        """Each step in order, and the whole run."""
        steps = {step: sums.copy() for step, sums in self._steps.items()}
        for group in groups:
            steps[group.step]["groups"] += 1
            steps[group.step]["no signal"] += not group.has_signal
        whole: Sums = defaultdict(float)
        for sums in steps.values():
            for name, value in sums.items():
                whole[name] += value
        order = sorted(steps, key=lambda step: -1 if step is None else step)
        return [self._point(step, steps[step]) for step in order], self._point(None, whole)

    def _point(self, step: int | None, sums: Sums) -> Point:
        def mean(name: str, count: str = "") -> float | None:
            size = sums[count or f"{name} count"]
            return sums[name] / size if size else None

        reward, square = mean("reward"), mean("reward squared", "reward count")
        return Point(
            step=step,
            rollouts=int(sums["rollouts"]),
            groups=int(sums["groups"]),
            mean_reward=reward,
            reward_std=None if reward is None else math.sqrt(max(0, (square or 0) - reward**2)),
            strict_success=mean("strict"),
            no_signal_share=mean("no signal", "groups"),
            truncation_rate=mean("truncated"),
            tool_error_rate=mean("tool error"),
            mean_length=mean("tokens") if self.tokens else mean("characters", "rollouts"),
        )


def length_drift(points: list[Point]) -> float | None:
    """The relative change of the mean length, from the first quarter of the steps to the last."""
    lengths = [point.mean_length for point in points if point.mean_length is not None]
    quarter = max(1, len(lengths) // 4)
    if len(lengths) < 2 or not sum(lengths[:quarter]):
        return None
    return sum(lengths[-quarter:]) / sum(lengths[:quarter]) - 1
