"""Groups: the rollouts of one task that are compared with each other."""

from collections import Counter
from collections.abc import Iterator
from typing import Any

from msgspec import Struct

from shipworthy.core.findings import Code, Finding, Severity
from shipworthy.rl import codes
from shipworthy.rl.checks.rules import Rules
from shipworthy.rl.notes import Notes, unchecked
from shipworthy.rl.rollout import Place, Rollout

# So many different completions do not come again, in the same order, by chance.
_TELLING_VARIETY = 4
_TELLING_CHARACTERS = 200


class Member(Struct, gc=False):
    """The little that is kept of a rollout once its line has been read."""

    place: Place
    index: int | None
    task: str
    reward: float | None
    components: list[float | None]
    strict_reward: float | None
    advantage: float | None
    batch: int | None
    content: int | None


class Group(Struct, gc=False):
    step: int | None
    name: str
    members: list[Member]

    @property
    def rewards(self) -> list[float]:
        return [member.reward for member in self.members if member.reward is not None]

    @property
    def has_signal(self) -> bool:
        return len(set(self.rewards)) > 1

    def fault(self, code: Code, text: str, member: Member | None = None, **where: Any) -> Finding:
        step = {} if self.step is None else {"step": self.step}
        return (member or self.members[0]).place.fault(code, text, **step, **where)


Groups = dict[tuple[int | None, str], Group]


def enrol(groups: Groups, rollout: Rollout) -> None:
    key = (rollout.step, rollout.group)
    if (group := groups.get(key)) is None:
        group = groups[key] = Group(rollout.step, rollout.group, [])
    group.members.append(
        Member(
            rollout.place,
            rollout.index,
            rollout.task,
            rollout.reward,
            rollout.components,
            rollout.strict_reward,
            rollout.advantage,
            rollout.batch,
            _content(rollout),
        )
    )


def _content(rollout: Rollout) -> int | None:
    """None for a short answer without logprobs, which a later step may well give again."""
    said = [message.text for message in rollout.messages if message.role == "assistant"]
    spans = (span for tokens in rollout.tokens for span in tokens.sampled_spans)
    logprobs = [tuple(span.logprobs[:16]) for span in spans if span.logprobs]
    telling = logprobs or sum(map(len, said)) >= _TELLING_CHARACTERS
    return hash((*said, *logprobs)) if telling else None


def usual_size(groups: Groups, rules: Rules) -> int:
    sizes = Counter(len(group.members) for group in groups.values())
    commonest = max(sizes, key=lambda size: (sizes[size], -size), default=0)
    return rules.group_size or (max(sizes, default=0) if rules.filtered else commonest)


def check_groups(groups: Groups, rules: Rules) -> Notes:
    size = usual_size(groups, rules)
    seen: dict[int, Group] = {}
    for group in groups.values():
        members = group.members
        if stranger := next((m for m in members if m.task != members[0].task), None):
            text = f"its task is not that of line {members[0].place.line}, in the same group."
            yield group.fault(codes.GROUP_MIXED, text, stranger)
        yield from _size(group, size, rules)
        contents = [member.content for member in members]
        if len(set(contents) - {None}) >= _TELLING_VARIETY:
            first = seen.setdefault(hash((members[0].task, *contents)), group)
            if first is not group:
                place = first.members[0].place
                text = f"this group is a copy of the one at {place.file}, line {place.line}."
                yield group.fault(codes.GROUP_REPEATED, text)
    if size == 1:
        yield _groups_of_one(groups, rules)
    elif groups and not any(group.has_signal for group in groups.values()):
        text = f"In all {len(groups)} groups, every rollout has the same reward."
        yield codes.NO_LEARNING.finding(text, severity=None if rules.training else "warning")
    if rules.group_size is None:
        why = "The logs do not state it, so groups are only compared; set `num_generations`."
        yield unchecked("the planned group size", why)


def _size(group: Group, size: int, rules: Rules) -> Iterator[Finding]:
    count = len(group.members)
    indices = [member.index for member in group.members if member.index is not None]
    if count != size and not (rules.grouped_by_prompt and count % size == 0):
        severity: Severity = "warning" if rules.filtered and count < size else "error"
        text = f"its group has {count} rollouts, where a group has {size}."
        yield group.fault(codes.GROUP_SIZE, text, severity=severity)
    elif indices and sorted(indices) != list(range(count)):
        yield group.fault(codes.GROUP_SIZE, f"its group is not indexed from 0 to {count - 1}.")


def _groups_of_one(groups: Groups, rules: Rules) -> Finding:
    """One rollout a task is what an evaluation or PPO does. It is a fault where tasks repeat."""
    firsts = [(group.step, group.members[0]) for group in groups.values()]
    split = len({(step, member.task) for step, member in firsts}) <= len(firsts) / 2
    trained = (rules.training or rules.filtered) and any(
        member.advantage is not None for _, member in firsts
    )
    return codes.GROUP_SIZE.finding(
        "Groups have one rollout, so no rollout has another to be compared with.",
        severity="error"
        if trained or rules.group_size or (split and rules.training)
        else "warning",
    )
