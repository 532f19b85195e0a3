"""The `results.jsonl` of the verifiers library: a line for each rollout, with tokens or without."""

from dataclasses import replace
from itertools import pairwise
from pathlib import Path
from typing import Any

from msgspec import Struct

from shipworthy.core.findings import Finding
from shipworthy.rl import codes
from shipworthy.rl.checks.rules import Rules
from shipworthy.rl.importers.logs import (
    Entries,
    Imported,
    Log,
    digest,
    find_logs,
    messages_of,
    step_of,
)
from shipworthy.rl.importers.traces import read_traces
from shipworthy.rl.notes import Halt, unchecked
from shipworthy.rl.reading import read_lines
from shipworthy.rl.rollout import Finite, Logprob, Place, Rollout, Span, Tokens


class TurnTokens(Struct):
    prompt_ids: list[int]
    prompt_mask: list[int | bool]
    completion_ids: list[int]
    completion_mask: list[int | bool]
    completion_logprobs: list[Logprob] | None = None


class Turn(Struct):
    tokens: TurnTokens | None = None
    advantage: Finite | None = None


class Row(Struct):
    prompt: Any
    completion: str | list[Any] | None
    reward: Finite
    example_id: str | int | None = None
    """Early releases have an `id` instead, which does not follow the prompts and is not read."""
    task: Any = None
    """The environment's name, where a run mixes several whose examples are numbered alike."""
    advantage: Finite | None = None
    is_truncated: bool | None = None
    error: Any = None
    trajectory: list[Turn] | None = None


def read_verifiers(root: Path, rules: Rules) -> Imported:
    logs = find_logs(root, r"(results|traces)\.jsonl", "results.jsonl or traces.jsonl")
    first = next(
        (
            e[1]
            for log in logs
            for e in read_lines(log.path, log.name, dict)
            if isinstance(e, tuple)
        ),
        {},
    )
    if "traces" in first or "nodes" in first:
        return read_traces(logs, rules)
    # An example may be drawn twice, and the file does not say which rollouts belong together.
    trained = first.get("advantage") is not None or any(step_of(log) is not None for log in logs)
    return Imported(replace(rules, grouped_by_prompt=True, training=trained), _entries(logs), logs)


def _entries(logs: list[Log]) -> Entries:
    for log in logs:
        for entry in read_lines(log.path, log.name, Row):
            try:
                yield from [entry] if isinstance(entry, Finding) else _row(*entry, step_of(log))
            except Halt as halt:
                yield halt.finding


def _row(place: Place, row: Row, step: int | None) -> Entries:
    turns = [turn.tokens for turn in row.trajectory or () if turn.tokens]
    advantages = {row.advantage, *(turn.advantage for turn in row.trajectory or ())} - {None}
    example = row.example_id
    task = digest(row.prompt)
    if example is None:
        yield unchecked(
            "groups that mix prompts", "Rows have no example_id, so prompts are the groups."
        )
    if len(advantages) > 1:
        yield unchecked(
            "advantages that differ within a rollout", "No scaling of rewards gives them."
        )
    rollout = Rollout(
        place=place,
        step=step,
        group=digest(place.file, row.task, task if example is None else example),
        task=task,
        messages=messages_of(row.completion, place),
        reward=row.reward,
        advantage=advantages.pop() if len(advantages) == 1 else row.advantage,
        truncated=row.is_truncated,
        tokens=[_tokens(turn, excusable=bool(row.error or row.is_truncated)) for turn in turns],
    )
    yield rollout
    for number, (earlier, later) in enumerate(pairwise(turns), 1):
        said = earlier.prompt_ids + earlier.completion_ids
        if later.prompt_ids[: len(said)] != said:
            text = f"the context of turn {number} does not continue the tokens of the turn before."
            yield rollout.fault(codes.CONTEXT_REWRITTEN, text, turn=number)


def _tokens(turn: TurnTokens, *, excusable: bool) -> Tokens:
    """A turn is trained on as a sequence of its own, and its prompt has a mask too."""
    start, sampled = len(turn.prompt_ids), turn.completion_ids
    excluded = excusable and not any(turn.completion_mask)
    mask = [
        *map(int, turn.prompt_mask + ([1] * len(sampled) if excluded else turn.completion_mask))
    ]
    span = Span(turn.prompt_ids, sampled, start, len(sampled), turn.completion_logprobs or None)
    spans = [span] if sampled else []
    return Tokens([], turn.prompt_ids + sampled, mask, len(sampled), start, spans, excluded)
