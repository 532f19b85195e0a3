"""TRL's completion logs: a Parquet file for each logged step, with a group's rows side by side."""

import math
import re
from dataclasses import replace
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq
from msgspec import Struct

from shipworthy.core.errors import CannotCheck
from shipworthy.rl import codes
from shipworthy.rl.checks.advantages import best_scaling
from shipworthy.rl.checks.groups import Groups, enrol
from shipworthy.rl.checks.rules import Rules
from shipworthy.rl.importers.logs import (
    Entries,
    Imported,
    Log,
    digest,
    find_logs,
    messages_of,
    one_folder,
)
from shipworthy.rl.notes import Halt, unchecked
from shipworthy.rl.reading import convert, decode, malformed
from shipworthy.rl.rollout import Count, Finite, Place, Rollout

_FILES_FOR_GROUP_SIZE = 8
_OWN_COLUMNS = ("step", "prompt", "completion", "advantage")


class Row(Struct):
    step: Count
    prompt: Any
    completion: str | list[Any]
    advantage: Finite


def read_trl(root: Path, rules: Rules, weights: dict[str, float] | None) -> Imported:
    logs = one_folder(root, find_logs(root, r"completions_\d+\.parquet", "completions_*.parquet"))
    if weights is None:
        weights = dict.fromkeys(_numeric_columns(logs), 1.0)
        if len(weights) > 1:
            hint = (
                f"The reward was taken to be {' + '.join(weights)}; if not, set `reward_weights`."
            )
            rules = replace(rules, advantage_hint=hint)
    elif (columns := _numeric_columns(logs)) and not weights.keys() <= {*columns}:
        raise CannotCheck(f"reward_weights must name columns among {', '.join(columns)}.")
    rules = replace(rules, reward_weights=list(weights.values()))
    size = rules.group_size or _group_size(logs, weights, rules)
    return Imported(rules, _entries(logs, weights, size), logs)


def _numeric_columns(logs: list[Log]) -> list[str]:
    for log in logs:
        try:
            schema = pq.read_schema(log.path)
        except (pa.ArrowException, OSError):
            continue
        numeric = (
            field.name
            for field in schema
            if pa.types.is_floating(field.type) or pa.types.is_integer(field.type)
        )
        return [name for name in numeric if name not in _OWN_COLUMNS]
    return []


def _entries(logs: list[Log], weights: dict[str, float], size: int) -> Entries:
    yield unchecked(
        "rollouts between logged steps", "TRL logs only the last batch before each log."
    )
    previous = None
    for log in logs:
        entries = list(_file(log, weights, size))
        rollouts = [entry for entry in entries if isinstance(entry, Rollout)]
        content = [(r.task, r.messages, r.reward, r.advantage) for r in rollouts]
        # A batch that serves several steps is logged at each of them.
        if content != previous or not any(rollout.advantage for rollout in rollouts):
            yield from entries
        else:
            yield from (entry for entry in entries if not isinstance(entry, Rollout))
        previous = content


def _file(log: Log, weights: dict[str, float], size: int) -> Entries:
    try:
        with pq.ParquetFile(log.path) as file:
            as_json = [f.name for f in file.schema_arrow if isinstance(f.type, pa.JsonType)]
            rows = (row for batch in file.iter_batches(256) for row in batch.to_pylist())
            number = 0
            for number, row in enumerate(rows, 1):
                try:
                    yield from _row(row, Place(log.name, number), as_json, weights, size)
                except Halt as halt:
                    yield halt.finding
            if not number:
                yield malformed(Place(log.name, 1), "the file has no rows").finding
    except (pa.ArrowException, OSError, UnicodeError):
        yield malformed(Place(log.name, 1), "this is not a whole Parquet file").finding


def _row(
    raw: dict[str, Any], place: Place, as_json: list[str], weights: dict[str, float], size: int
) -> Entries:
    if "completion" in as_json and isinstance(raw["completion"], str):
        raw["completion"] = decode(raw["completion"], object, place)
    row = convert(raw, Row, place)
    if not weights or not weights.keys() <= raw.keys():
        raise malformed(place, "a column of rewards is missing")
    # TRL logs NaN where a reward function returned None, which means that it does not apply.
    values = convert([raw[name] for name in weights], list[float | None], place)
    parts = convert(
        [None if v is None or math.isnan(v) else v for v in values], list[Finite | None], place
    )
    terms = [w * part for w, part in zip(weights.values(), parts, strict=True) if part is not None]
    rollout = Rollout(
        place=place,
        step=max(0, row.step - 1),
        group=str((place.line - 1) // size),
        task=digest(row.prompt),
        messages=messages_of(row.completion, place),
        reward=sum(terms) if terms else None,
        index=(place.line - 1) % size,
        components=parts,
        advantage=row.advantage,
    )
    yield rollout
    named = re.search(r"completions_(\d+)\.parquet$", place.file)
    if named and int(named[1]) != row.step:
        yield rollout.fault(codes.STEPS_MISMATCH, f"its step, {row.step}, is not its file's.")


def _group_size(logs: list[Log], weights: dict[str, float], rules: Rules) -> int:
    """The logs have no group ids. Advantages show the groups that the trainer really formed."""
    spread = logs[:: math.ceil(len(logs) / _FILES_FOR_GROUP_SIZE)]
    batches = [
        rollouts
        for log in spread
        if (rollouts := [e for e in _file(log, weights, 1) if isinstance(e, Rollout)])
    ]
    lengths = {batch[-1].place.line for batch in batches}
    sizes = sorted({size for n in lengths for size in range(2, n + 1) if n % size == 0})

    def misfit(size: int) -> tuple[int, int, int]:
        groups: Groups = {}
        for rollout in (rollout for batch in batches for rollout in batch):
            rollout.group = str((rollout.place.line - 1) // size)
            enrol(groups, rollout)
        wrong = sum(
            len(group.members) for group, _, _ in best_scaling([*groups.values()], rules)[1]
        )
        mixed = sum(len(g.members) for g in groups.values() if len({m.task for m in g.members}) > 1)
        return wrong, mixed, -size

    return min(sizes, key=misfit, default=1)
