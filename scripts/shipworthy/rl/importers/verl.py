"""verl's rollout dumps: `<step>.jsonl`, with a group's rows scattered through the file."""

from dataclasses import replace
from pathlib import Path
from typing import Any

from msgspec import Struct

from shipworthy.core.findings import Finding
from shipworthy.rl import codes
from shipworthy.rl.checks.rules import Rules
from shipworthy.rl.importers.logs import Entries, Imported, Log, digest, find_logs, one_folder
from shipworthy.rl.notes import unchecked
from shipworthy.rl.reading import malformed, read_lines
from shipworthy.rl.rollout import Count, Finite, Message, Place, Rollout


class Row(Struct):
    input: str
    output: str
    score: Finite
    step: Count
    gts: Any = None
    uid: str | int | None = None
    advantage: Finite | None = None


def read_verl(root: Path, rules: Rules) -> Imported:
    logs = one_folder(root, find_logs(root, r"\d+\.jsonl", "<step>.jsonl"))
    first = next(
        (e for e in read_lines(logs[0].path, logs[0].name, Row) if isinstance(e, tuple)), None
    )
    by_prompt = first is None or first[1].uid is None
    return Imported(replace(rules, grouped_by_prompt=by_prompt), _entries(logs, by_prompt), logs)


def _entries(logs: list[Log], by_prompt: bool) -> Entries:
    if by_prompt:
        yield unchecked(
            "groups that mix prompts", "The dump has no `uid`, so prompts are the groups."
        )
    steps = sorted(int(log.path.stem) for log in logs if log.path.stem.isdecimal())
    if steps and (missing := steps[-1] - steps[0] + 1 - len(steps)) > 0:
        yield unchecked(f"{missing} steps from {steps[0]} to {steps[-1]}", "They have no file.")
    for log in logs:
        entry = None
        for entry in read_lines(log.path, log.name, Row):
            if isinstance(entry, Finding):
                yield entry
                continue
            place, row = entry
            task = digest(row.input, row.gts)
            rollout = Rollout(
                place=place,
                step=row.step,
                group=task if row.uid is None else str(row.uid),
                task=task,
                messages=[Message("assistant", row.output)],
                reward=row.score,
                advantage=row.advantage,
            )
            yield rollout
            if log.path.stem.isdecimal() and int(log.path.stem) != row.step:
                yield rollout.fault(
                    codes.STEPS_MISMATCH, f"its step, {row.step}, is not its file's."
                )
        if entry is None:
            yield malformed(Place(log.name, 1), "the file has no rows").finding
