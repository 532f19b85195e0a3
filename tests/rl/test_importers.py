"""The logs of TRL and verl as each writes them, with advantages computed here by NumPy."""

import json
import random

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from tests.checks import errors, finding, unchecked
from tests.rl.groups import CENTRED, REWARDS, asked
from tests.rl.runs import write

SCALED = {
    "group": CENTRED / (REWARDS.std(1, ddof=1, keepdims=True) + 1e-4),
    "group-population": CENTRED / (REWARDS.std(1, keepdims=True) + 1e-6),
    "batch": CENTRED / (REWARDS.std(ddof=1) + 1e-4),
    "none": CENTRED,
    "leave-one-out": REWARDS - (REWARDS.sum(1, keepdims=True) - REWARDS) / 3,
}


def trl_rows(step, scaling="group"):
    return [
        {
            "step": step,
            "prompt": asked(f"{step}.{group}"),
            "completion": [json.dumps({"role": "assistant", "content": f"Answer {index}"})],
            "accuracy": float(REWARDS[group, index]),
            "advantage": float(SCALED[scaling][group, index]),
        }
        for group in range(3)
        for index in range(4)
    ]


def write_trl(folder, *steps):
    (folder / "logs/completions").mkdir(parents=True, exist_ok=True)
    for step, rows in enumerate(steps, 1):
        path = folder / f"logs/completions/completions_{step:05}.parquet"
        pq.write_table(pa.Table.from_pylist(rows), path)


@pytest.mark.parametrize("scaling", SCALED)
def test_trl_logs_pass_under_each_common_scaling(tmp_path, audit_logs, scaling):
    write_trl(tmp_path, trl_rows(1, scaling), trl_rows(2, scaling))
    result = audit_logs("trl")
    assert (result.status, result.findings) == ("pass", ())
    assert (result.metrics["advantage_scaling"], result.metrics["groups"]) == (scaling, 6)
    assert result.metrics["no_signal_share"] == pytest.approx(1 / 3)
    assert {"loss masks and sampled spans", "lineage and the merge"} <= unchecked(result)


def mixed(rows):
    rows[0]["prompt"], rows[4]["prompt"] = rows[4]["prompt"], rows[0]["prompt"]


def across_groups(rows):
    for row, value in zip(
        rows, ((REWARDS - REWARDS.mean()) / (REWARDS.std(ddof=1) + 1e-4)).flat, strict=True
    ):
        row["advantage"] = float(value)


@pytest.mark.parametrize(
    ("plant", "code"),
    [
        (lambda rows: rows[2].update(advantage=rows[2]["advantage"] + 0.01), "advantage-mismatch"),
        (
            lambda rows: [row.update(advantage=-row["advantage"]) for row in rows],
            "advantage-mismatch",
        ),
        (lambda rows: [row.update(advantage=0.0) for row in rows], "advantage-mismatch"),
        (lambda rows: rows.__setitem__(slice(None), trl_rows(2, "none")), "advantage-mismatch"),
        (across_groups, "advantage-mismatch"),
        (mixed, "group-mixed"),
        (lambda rows: rows.pop(), "group-size"),
        (lambda rows: rows[1].update(advantage=float("nan")), "evidence-not-finite"),
        (lambda rows: rows[1].update(accuracy=float("inf")), "evidence-not-finite"),
        (lambda rows: rows[1].update(step=7), "steps-mismatch"),
        (lambda rows: rows[1]["completion"].append('{"role": "tool"}'), "tool-message-orphan"),
        (lambda rows: rows[1]["completion"].append('{"role": '), "evidence-malformed"),
    ],
)
def test_a_fault_in_trl_logs_has_its_code(tmp_path, audit_logs, plant, code):
    rows = trl_rows(2)
    plant(rows)
    write_trl(tmp_path, trl_rows(1), rows, trl_rows(3))
    assert code in errors(audit_logs("trl"))


def test_a_stated_scaling_or_group_size_is_held_to(tmp_path, audit_logs):
    write_trl(tmp_path, trl_rows(1, "none"))
    assert errors(audit_logs("trl", advantage_scaling="group")) == {"advantage-mismatch"}
    assert "group-mixed" in errors(audit_logs("trl", num_generations=6))


def test_a_cut_off_parquet_file_is_named(tmp_path, audit_logs):
    write_trl(tmp_path, trl_rows(1), trl_rows(2))
    path = tmp_path / "logs/completions/completions_00002.parquet"
    path.write_bytes(path.read_bytes()[:-20])
    assert finding(audit_logs("trl"), "evidence-malformed").where["file"].endswith("00002.parquet")


def verl_rows(step=1, uid=True):
    rows = [
        {"input": f"Question {g}", "output": f"Answer {i}", "gts": str(g), "step": step}
        | {"score": float(REWARDS[g, i]), "acc": float("nan")}
        | ({"uid": f"{step}-{g}"} if uid else {})
        for g in range(3)
        for i in range(4)
    ]
    return random.Random(step).sample(rows, len(rows))


@pytest.mark.parametrize("uid", [True, False])
def test_verl_dumps_pass_with_their_groups_scattered(tmp_path, audit_logs, uid):
    for step in (1, 2, 10):
        write(tmp_path / f"logs/{step}.jsonl", verl_rows(step, uid))
    result = audit_logs("verl")
    assert (result.status, result.findings, result.metrics["groups"]) == ("pass", (), 9)
    assert result.metrics["mean_reward"] == pytest.approx(REWARDS.mean())
    assert {"advantages", "7 steps from 1 to 10"} <= unchecked(result)
    assert ("groups that mix prompts" in unchecked(result)) != uid


@pytest.mark.parametrize(
    ("plant", "code"),
    [
        (lambda rows: rows[0].update(input="Another question"), "group-mixed"),
        (lambda rows: rows.pop(), "group-size"),
        (lambda rows: [row.update(uid=str(n)) for n, row in enumerate(rows)], "group-size"),
        (lambda rows: [row.update(score=0.0) for row in rows], "no-learning-signal"),
        (lambda rows: rows[0].update(score=float("nan")), "evidence-not-finite"),
        (lambda rows: rows[0].update(score="1"), "evidence-malformed"),
        (lambda rows: rows.clear(), "evidence-malformed"),
    ],
)
def test_a_fault_in_a_verl_dump_has_its_code(tmp_path, audit_logs, plant, code):
    rows = verl_rows()
    plant(rows)
    write(tmp_path / "logs/1.jsonl", rows)
    assert code in errors(audit_logs("verl"))


def test_training_and_validation_dumps_are_not_read_as_one(tmp_path, audit_logs):
    for part in ("train", "validation"):
        write(tmp_path / f"logs/{part}/1.jsonl", verl_rows())
    assert "holds logs in train and validation" in audit_logs("verl").cause


def test_a_group_of_long_outputs_that_comes_again_is_a_copy(tmp_path, audit_logs):
    rows = [row | {"output": row["output"] * 40} for row in verl_rows()]
    write(tmp_path / "logs/1.jsonl", rows)
    write(tmp_path / "logs/2.jsonl", [row | {"step": 2} for row in rows])
    assert errors(audit_logs("verl")) == {"group-repeated"}


def test_a_number_that_is_not_finite_is_named(tmp_path, audit_logs):
    write(tmp_path / "logs/1.jsonl", [verl_rows()[0] | {"score": float("nan")}])
    message = finding(audit_logs("verl"), "evidence-not-finite").message
    assert message.startswith("1.jsonl, line 1: `score` is not finite.")
