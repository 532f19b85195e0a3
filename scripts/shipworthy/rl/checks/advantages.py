"""Recompute advantages from rewards. One scaling must explain the whole run."""

import math
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from functools import partial

from shipworthy.rl import codes
from shipworthy.rl.checks.groups import Group, Member
from shipworthy.rl.checks.rules import Rules
from shipworthy.rl.notes import Note, unchecked

Rewards = Sequence[float | None]
# A batch's groups, and the reward weights, give each group's advantages and their divisor.
Scaling = Callable[[list[Group], list[float]], list[tuple[list[float], float]]]

_TRL_EPSILON = 1e-4
_FLOAT32 = 2**-23
_MAX_ROUNDING = 0.1


def _centred(values: Rewards) -> list[float]:
    """A rollout that no function could score takes no part, and has no advantage."""
    known = [value for value in values if value is not None]
    mean = math.fsum(known) / max(1, len(known))
    return [0.0 if value is None else value - mean for value in values]


def deviation(values: Rewards, lost_degrees: int) -> float:
    degrees = sum(value is not None for value in values) - lost_degrees
    return math.sqrt(math.fsum(d * d for d in _centred(values)) / max(1, degrees))


def _divided(values: Rewards, divisor: float) -> tuple[list[float], float]:
    return [value / divisor for value in _centred(values)], divisor


def _rewards(group: Group) -> Rewards:
    return [member.reward for member in group.members]


def _by_group(
    lost_degrees: int, epsilon: float, batch: list[Group], weights: list[float]
) -> list[tuple[list[float], float]]:
    return [_divided(r, deviation(r, lost_degrees) + epsilon) for r in map(_rewards, batch)]


def _by_batch(batch: list[Group], weights: list[float]) -> list[tuple[list[float], float]]:
    divisor = deviation([r for group in batch for r in _rewards(group)], 1) + _TRL_EPSILON
    return [_divided(_rewards(group), divisor) for group in batch]


def _unscaled(batch: list[Group], weights: list[float]) -> list[tuple[list[float], float]]:
    return [_divided(_rewards(group), 1.0) for group in batch]


def _leave_one_out(batch: list[Group], weights: list[float]) -> list[tuple[list[float], float]]:
    return [_divided(_rewards(group), 1 - 1 / max(2, len(group.rewards))) for group in batch]


def _normalize_then_sum(
    batch: list[Group], weights: list[float]
) -> list[tuple[list[float], float]]:
    """Each reward function is normalized in its group, and their sum in the batch."""
    sums: list[float | None] = []
    least = 1.0
    for group in batch:
        totals = [0.0] * len(group.members)
        parts = (member.components for member in group.members)
        for weight, column in zip(weights, zip(*parts, strict=False), strict=False):
            scaled, divisor = _divided(column, deviation(column, 1) + _TRL_EPSILON)
            totals = [total + weight * value for total, value in zip(totals, scaled, strict=True)]
            least = min(least, divisor) if any(column) else least
        sums += [
            None if m.reward is None else t for m, t in zip(group.members, totals, strict=True)
        ]
    values, divisor = _divided(sums, deviation(sums, 1) + _TRL_EPSILON)
    rest = iter(values)
    return [([next(rest) for _ in group.members], divisor * least) for group in batch]


# The first of each is TRL's; trainers differ in the epsilon and in the kind of deviation.
SCALINGS: dict[str, list[Scaling]] = {
    "group": [partial(_by_group, 1, epsilon) for epsilon in (_TRL_EPSILON, 1e-6, 1e-8)],
    "none": [_unscaled],
    "batch": [_by_batch],
    "group-population": [partial(_by_group, 0, epsilon) for epsilon in (_TRL_EPSILON, 1e-6, 1e-8)],
    "leave-one-out": [_leave_one_out],
    "normalize-then-sum": [_normalize_then_sum],
}

Misfit = tuple[Group, Member, float]


def _misfits(
    batches: list[list[Group]], scaling: Scaling, weights: list[float]
) -> Iterator[Misfit]:
    for batch in batches:
        for group, (expected, divisor) in zip(batch, scaling(batch, weights), strict=True):
            # Trainers work in float32, and a small divisor magnifies the rounding of the mean.
            rounding = min(
                _MAX_ROUNDING, 4 * _FLOAT32 * max(map(abs, group.rewards), default=0) / divisor
            )
            for member, value in zip(group.members, expected, strict=True):
                found = member.advantage
                if found is not None and not abs(found - value) <= rounding + 2e-5 * (
                    1 + abs(value)
                ):
                    yield group, member, value
                    break


def best_scaling(groups: list[Group], rules: Rules) -> tuple[str, list[Misfit]]:
    """The scaling that leaves the fewest groups unexplained, and one rollout of each of those."""
    by_batch = defaultdict(list)
    for group in groups:
        by_batch[group.step, group.members[0].batch].append(group)
    batches, fits = list(by_batch.values()), []
    for name in [rules.scaling] if rules.scaling in SCALINGS else SCALINGS:
        if name == "normalize-then-sum" and not rules.reward_weights:
            continue
        for scaling in SCALINGS[name]:
            fits.append((name, list(_misfits(batches, scaling, rules.reward_weights))))
            if not fits[-1][1]:
                return fits[-1]
    return min(fits, key=lambda fit: len(fit[1]), default=("normalize-then-sum", []))


def _rise_with_rewards(group: Group) -> bool:
    """What still holds of any scaling when some of a group's rollouts are not there."""
    pairs = ((member.reward, member.advantage) for member in group.members)
    points = sorted((r, a) for r, a in pairs if r is not None and a is not None) or [(0, 0)]
    (low, first), (high, last) = points[0], points[-1]
    slope = (last - first) / (high - low) if high > low else 1
    return slope > 0 and all(abs(first + slope * (r - low) - a) < 1e-3 for r, a in points)


def check_advantages(groups: list[Group], size: int, rules: Rules) -> tuple[str | None, list[Note]]:
    """The scaling that the run used, if it records advantages, and what does not fit that."""
    if rules.scaling == "other":
        return None, [unchecked("advantages", "`advantage_scaling` is `other`.")]
    recorded = [g for g in groups if any(member.advantage is not None for member in g.members)]
    whole = [group for group in recorded if not rules.filtered or len(group.members) >= size]
    notes: list[Note] = []
    if not recorded:
        notes.append(unchecked("advantages", "The run does not record them."))
    elif len(whole) < len(groups):
        why = "Those groups record none, or the trainer left out some of their rollouts."
        notes.append(unchecked(f"the advantages of {len(groups) - len(whole)} groups", why))
    for group in recorded:
        if rules.filtered and len(group.members) < size and not _rise_with_rewards(group):
            text = "its group's advantages do not rise in line with its rewards."
            notes.append(group.fault(codes.ADVANTAGE_MISMATCH, f"{text} {rules.advantage_hint}"))
    if not whole:
        return None, notes
    name, misfits = best_scaling(whole, rules)
    kind = "the scaling" if rules.scaling else "the scaling that fits best,"
    for group, member, expected in misfits:
        text = (
            f"the advantage is {member.advantage:.6g}, but the group's rewards give {expected:.6g} "
            f"under {kind} '{name}'. {rules.advantage_hint}"
        )
        index = {} if member.index is None else {"rollout": member.index}
        notes.append(group.fault(codes.ADVANTAGE_MISMATCH, text.strip(), member, **index))
    return name, notes
