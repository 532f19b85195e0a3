"""prime-rl's `traces.jsonl`: a line for each episode, whose traces are trees of messages."""

from dataclasses import replace
from typing import Any

from msgspec import Struct

from shipworthy.core.findings import Finding
from shipworthy.rl import codes
from shipworthy.rl.checks.rules import Rules
from shipworthy.rl.importers.logs import Entries, Imported, Log, digest, messages_of, step_of
from shipworthy.rl.notes import Halt, unchecked
from shipworthy.rl.reading import convert, malformed, read_lines
from shipworthy.rl.rollout import Count, Finite, Logprob, Place, Rollout, Span, Tokens

_HINT = "With a length penalty or another algorithm, set `advantage_scaling: other`."
_LIMITS = (
    "max_turns",
    "max_input_tokens",
    "max_output_tokens",
    "max_total_tokens",
    "context_length",
)


class Node(Struct):
    message: dict[str, Any]
    parent: Count | None = None
    sampled: bool = False
    token_ids: list[int] = []
    mask: list[int | bool] = []
    logprobs: list[Logprob] = []
    advantages: list[Finite] | None = None


class Reward(Struct):
    score: Finite
    weight: Finite = 1.0


class Agent(Struct):
    name: str = "agent"
    trainable: bool = True


class Call(Struct):
    finish_reason: str | None = None


class Trace(Struct):
    nodes: list[Node]
    rewards: dict[str, Reward | Finite | None]
    agent: Agent | None = None
    calls: list[Call] = []
    stop_condition: str | None = None


class GroupId(Struct):
    id: str | int


class Episode(Struct):
    task: Any
    traces: list[Trace]
    group: GroupId | None = None


def read_traces(logs: list[Log], rules: Rules) -> Imported:
    """prime-rl writes each episode under `all`, and those it trains on again under `effective`."""
    training = [log for log in logs if "eval" not in log.name.split("/")] or logs
    chosen = [log for log in training if log.path.parent.name == "effective"] or training
    trained = any(step_of(log) is not None for log in chosen)
    rules = replace(rules, filtered=True, training=trained, advantage_hint=_HINT)
    return Imported(
        rules, _entries(chosen, len(logs) - len(chosen), rules.scaling != "other"), chosen
    )


def _entries(logs: list[Log], passed_over: int, grpo: bool) -> Entries:
    if passed_over:
        yield unchecked(f"{passed_over} other trace files", "They were not trained on.")
    for log in logs:
        for entry in read_lines(log.path, log.name, dict[str, Any]):
            try:
                yield from (
                    [entry] if isinstance(entry, Finding) else _episode(*entry, step_of(log), grpo)
                )
            except Halt as halt:
                yield halt.finding


def _episode(place: Place, raw: dict[str, Any], step: int | None, grpo: bool) -> Entries:
    # Before there were episodes, a line was one trace.
    episode = convert({**raw, "traces": [raw]} if "nodes" in raw else raw, Episode, place)
    task = digest(episode.task)
    if episode.group is None:
        yield unchecked("groups that mix prompts", "Traces have no group, so tasks are the groups.")
    traces = [t for t in episode.traces if t.nodes and (t.agent is None or t.agent.trainable)]
    if not traces:
        yield unchecked("episodes without a trace", "They failed before the policy wrote anything.")
    for trace in traces:
        advantages = _advantages(trace, place)
        if len(advantages) > 1 and grpo:
            text = f"its tokens have different advantages. {_HINT}"
            yield place.fault(codes.ADVANTAGE_MISMATCH, text)
        rewards = (r for r in trace.rewards.values() if r is not None)
        cut = bool(trace.calls) and trace.calls[-1].finish_reason == "length"
        yield Rollout(
            place=place,
            step=step,
            group=digest(
                place.file,
                episode.group.id if episode.group else task,
                trace.agent and trace.agent.name,
            ),
            task=task,
            messages=messages_of(_last_branch(trace.nodes, place), place),
            reward=sum(r.score * r.weight if isinstance(r, Reward) else r for r in rewards),
            advantage=advantages.pop() if len(advantages) == 1 else None,
            truncated=cut or trace.stop_condition in _LIMITS,
            tokens=[_tokens(node) for node in trace.nodes if node.token_ids or node.mask],
        )


def _advantages(trace: Trace, place: Place) -> set[float]:
    for number, node in enumerate(trace.nodes):
        if node.advantages is not None and len(node.advantages) != sum(node.mask):
            raise malformed(place, f"node {number} does not have one advantage a trained token")
    return {value for node in trace.nodes for value in node.advantages or ()}


def _last_branch(nodes: list[Node], place: Place) -> list[dict[str, Any]]:
    """The messages that lead to the last node, from the first that the policy sampled."""
    if any(node.parent is not None and node.parent >= n for n, node in enumerate(nodes)):
        raise malformed(place, "a node's parent does not come before it")
    path = [nodes[-1]]
    while (parent := path[-1].parent) is not None:
        path.append(nodes[parent])
    path.reverse()
    first = next((number for number, node in enumerate(path) if node.sampled), len(path))
    return [node.message for node in path[first:]]


def _tokens(node: Node) -> Tokens:
    """A sampled node is the template's opening, then the sampled tokens. Others train nothing."""
    ids, mask, spans = node.token_ids, [*map(int, node.mask)], []
    if node.sampled and node.message.get("role") == "assistant" and (1 in mask or node.logprobs):
        # Logprobs show what was sampled, even where the mask has lost it all.
        start = mask.index(1) if 1 in mask else max(0, len(ids) - len(node.logprobs))
        end = len(mask) - mask[::-1].index(1) if 1 in mask else len(ids)
        spans = [Span(ids[:start], ids[start:end], start, end - start, node.logprobs or None)]
    trained = mask.count(1)
    return Tokens([], ids, mask, trained, len(ids) - trained, spans)
