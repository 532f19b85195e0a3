"""Logs in the shape that each trainer writes, with advantages computed here by NumPy."""

import json
import random

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from tokenizers import Tokenizer

from tests.rl.runs import PILOT, check, errors, finding, skipped, write

REWARDS = np.float32([[1, 0, 0.4, 1], [0.15] * 4, [0, 1, 0, 1]])
CENTRED = REWARDS - REWARDS.mean(1, keepdims=True)
SCALED = {
    "group": CENTRED / (REWARDS.std(1, ddof=1, keepdims=True) + 1e-4),
    "group-population": CENTRED / (REWARDS.std(1, keepdims=True) + 1e-6),
    "batch": CENTRED / (REWARDS.std(ddof=1) + 1e-4),
    "none": CENTRED,
    "leave-one-out": REWARDS - (REWARDS.sum(1, keepdims=True) - REWARDS) / 3,
}
TOKENIZER = Tokenizer.from_file(str(PILOT / "parent/tokenizer.json"))


@pytest.fixture
def audit(tmp_path):
    return lambda form, **more: check(tmp_path / "logs", tmp_path / "results", format=form, **more)


def asked(group):
    return [{"role": "user", "content": f"Question {group}"}]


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
def test_trl_logs_pass_under_each_common_scaling(tmp_path, audit, scaling):
    write_trl(tmp_path, trl_rows(1, scaling), trl_rows(2, scaling))
    result = audit("trl")
    assert (result.status, result.findings) == ("pass", ())
    assert (result.metrics["advantage_scaling"], result.metrics["groups"]) == (scaling, 6)
    assert result.metrics["no_signal_share"] == pytest.approx(1 / 3)
    assert {"loss masks and sampled spans", "lineage and the merge"} <= skipped(result)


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
def test_a_fault_in_trl_logs_has_its_code(tmp_path, audit, plant, code):
    rows = trl_rows(2)
    plant(rows)
    write_trl(tmp_path, trl_rows(1), rows, trl_rows(3))
    assert code in errors(audit("trl"))


def test_a_stated_scaling_or_group_size_is_held_to(tmp_path, audit):
    write_trl(tmp_path, trl_rows(1, "none"))
    assert errors(audit("trl", advantage_scaling="group")) == {"advantage-mismatch"}
    assert "group-mixed" in errors(audit("trl", num_generations=6))


def test_a_cut_off_parquet_file_is_named(tmp_path, audit):
    write_trl(tmp_path, trl_rows(1), trl_rows(2))
    path = tmp_path / "logs/completions/completions_00002.parquet"
    path.write_bytes(path.read_bytes()[:-20])
    assert finding(audit("trl"), "evidence-malformed").where["file"].endswith("00002.parquet")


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
def test_verl_dumps_pass_with_their_groups_scattered(tmp_path, audit, uid):
    for step in (1, 2, 10):
        write(tmp_path / f"logs/{step}.jsonl", verl_rows(step, uid))
    result = audit("verl")
    assert (result.status, result.findings, result.metrics["groups"]) == ("pass", (), 9)
    assert result.metrics["mean_reward"] == pytest.approx(REWARDS.mean())
    assert {"advantages", "7 steps from 1 to 10"} <= skipped(result)
    assert ("groups that mix prompts" in skipped(result)) != uid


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
def test_a_fault_in_a_verl_dump_has_its_code(tmp_path, audit, plant, code):
    rows = verl_rows()
    plant(rows)
    write(tmp_path / "logs/1.jsonl", rows)
    assert code in errors(audit("verl"))


def test_training_and_validation_dumps_are_not_read_as_one(tmp_path, audit):
    for part in ("train", "validation"):
        write(tmp_path / f"logs/{part}/1.jsonl", verl_rows())
    assert "holds logs in train and validation" in audit("verl").cause


def ids(text):
    return TOKENIZER.encode(text).ids


def turn(prompt, text):
    said = ids(text)
    return {
        "tokens": {
            "prompt_ids": prompt,
            "prompt_mask": [0] * len(prompt),
            "completion_ids": said,
            "completion_mask": [1] * len(said),
            "completion_logprobs": [-0.5] * len(said),
        }
    }


def conversation(index):
    call = {"id": "a", "name": "search", "arguments": "{}"}
    return [
        {"role": "assistant", "content": None, "tool_calls": [call]},
        {"role": "tool", "tool_call_id": "a", "content": "Error: none" if index == 0 else "found"},
        {"role": "assistant", "content": f"Answer {index}"},
    ]


def results_rows():
    return [
        {
            "example_id": g,
            "prompt": asked(g),
            "completion": conversation(i),
            "reward": float(REWARDS[g, i]),
            "advantage": float(CENTRED[g, i]),
            "is_truncated": i == 3,
            "trajectory": [turn([3, 9], "search"), turn([3, 9, *ids("search"), 5], f"Answer {i}")],
        }
        for i in range(4)
        for g in range(3)
    ]


def second(rows):
    return rows[0]["trajectory"][1]["tokens"]


def test_verifiers_results_pass_and_give_their_rates(tmp_path, audit):
    write(tmp_path / "logs/results.jsonl", results_rows())
    result = audit("verifiers", tokenizer=str(PILOT / "parent"))
    assert (result.status, result.findings) == ("pass", ())
    assert result.metrics["truncation_rate"] == result.metrics["tool_error_rate"] == 0.25
    assert not {"advantages", "the tie of tokens to messages"} & skipped(result)


@pytest.mark.parametrize(
    ("plant", "code"),
    [
        (lambda rows: second(rows)["prompt_mask"].__setitem__(-1, 1), "loss-mask-mismatch"),
        (lambda rows: second(rows)["completion_mask"].pop(), "loss-mask-mismatch"),
        (lambda rows: second(rows)["completion_logprobs"].pop(), "logprob-mismatch"),
        (lambda rows: second(rows)["completion_ids"].__setitem__(0, 999), "rollout-token-unknown"),
        (
            lambda rows: second(rows)["completion_ids"].__setitem__(0, 99),
            "tokens-messages-mismatch",
        ),
        (lambda rows: second(rows)["prompt_ids"].__setitem__(2, 99), "context-rewritten"),
        (lambda rows: rows[0]["completion"][1].update(tool_call_id="b"), "tool-message-orphan"),
        (lambda rows: rows[0].update(prompt=asked(9)), "group-mixed"),
        (lambda rows: rows[0].update(advantage=0.9), "advantage-mismatch"),
    ],
)
def test_a_fault_in_verifiers_results_has_its_code(tmp_path, audit, plant, code):
    rows = results_rows()
    plant(rows)
    write(tmp_path / "logs/results.jsonl", rows)
    assert finding(audit("verifiers", tokenizer=str(PILOT / "parent")), code).where["line"] in (
        1,
        4,
    )


def test_an_early_evaluation_dump_passes(tmp_path, audit):
    """Its `id` counts lines in fours whatever their prompts, and its calls are JSON strings."""
    rows = [{key: row[key] for key in ("prompt", "completion")} for row in results_rows()]
    for number, row in enumerate(rows):
        row |= {"id": number // 4, "reward": 1.0}
        row["completion"][0]["tool_calls"] = [
            json.dumps({"id": "a", "function": {"name": "search"}})
        ]
    write(tmp_path / "logs/results.jsonl", rows)
    result = audit("verifiers")
    assert (result.status, result.metrics["groups"]) == ("pass", 3)
    assert finding(result, "no-learning-signal").severity == "warning"


def episodes():
    def nodes(g, i):
        for parent, message in enumerate([*asked(g), *conversation(i)], -1):
            sampled = message["role"] == "assistant"
            said = ids(message["content"] or "search")
            node = {"message": message, "sampled": sampled, "token_ids": [4, *said]}
            node |= {"mask": [False] + [sampled] * len(said)} | (
                {"parent": parent} if parent >= 0 else {}
            )
            more = {
                "logprobs": [-0.5] * len(said),
                "advantages": [float(CENTRED[g, i])] * len(said),
            }
            yield node | (more if sampled else {})

    return [
        {
            "task": {"type": "Sum", "data": {"number": g}},
            "group": {"id": f"group-{g}"},
            "traces": [
                {
                    "nodes": list(nodes(g, i)),
                    "rewards": {"right": {"score": float(REWARDS[g, i]) / 2, "weight": 2}},
                }
            ],
        }
        for g in range(3)
        for i in range(4)
    ]


def write_traces(folder, rows):
    write(folder / "logs/rollouts/step_3/train/effective/traces.jsonl", rows)
    for other in ("train/all", "eval/effective"):
        write(folder / f"logs/rollouts/step_3/{other}/traces.jsonl", episodes())


def node(rows, number):
    return rows[0]["traces"][0]["nodes"][number]


def test_prime_rl_traces_are_read_once_and_pass(tmp_path, audit):
    write_traces(tmp_path, episodes())
    result = audit("verifiers", tokenizer=str(PILOT / "parent"))
    assert (result.status, result.findings) == ("pass", ())
    assert [result.metrics[key] for key in ("rollouts", "steps", "advantage_scaling")] == [
        12,
        1,
        "none",
    ]


def test_a_group_that_prime_rl_thinned_out_is_no_error(tmp_path, audit):
    write_traces(tmp_path, episodes()[1:])
    result = audit("verifiers")
    assert (result.status, finding(result, "group-size").severity) == ("pass", "warning")
    assert "the advantages of 1 groups" in skipped(result)


@pytest.mark.parametrize(
    ("plant", "code"),
    [
        (lambda rows: node(rows, 2)["mask"].__setitem__(1, True), "loss-mask-mismatch"),
        (lambda rows: node(rows, 3)["advantages"].pop(), "evidence-malformed"),
        (lambda rows: node(rows, 3)["advantages"].__setitem__(0, 9.0), "advantage-mismatch"),
        (lambda rows: node(rows, 1).update(parent=3), "evidence-malformed"),
        (lambda rows: rows[0]["task"].update(data={"number": 9}), "group-mixed"),
        (lambda rows: rows[0]["traces"][0]["rewards"].update(right=5.0), "advantage-mismatch"),
    ],
)
def test_a_fault_in_prime_rl_traces_has_its_code(tmp_path, audit, plant, code):
    rows = episodes()
    plant(rows)
    write_traces(tmp_path, rows)
    assert code in errors(audit("verifiers"))


def test_logs_with_no_rollout_do_not_pass(tmp_path, audit):
    write(tmp_path / "logs/results.jsonl", [])
    assert errors(audit("verifiers")) == {"nothing-evaluated"}
    (tmp_path / "logs/results.jsonl").write_text("version https://git-lfs.github.com/spec/v1\n")
    assert "Git LFS" in finding(audit("verifiers"), "evidence-missing").message
    assert "check `path` and `format`" in audit("trl").cause


def test_a_thinned_out_group_must_still_rank_its_rollouts_by_reward(tmp_path, audit):
    rows = episodes()[1:]
    rows[0]["traces"][0]["rewards"]["right"]["score"] = 9
    write_traces(tmp_path, rows)
    assert errors(audit("verifiers")) == {"advantage-mismatch"}
    unknown = audit("verifiers", advantage_scaling="other")
    assert (unknown.status, "advantages" in skipped(unknown)) == ("pass", True)


def test_a_group_of_long_outputs_that_comes_again_is_a_copy(tmp_path, audit):
    rows = [row | {"output": row["output"] * 40} for row in verl_rows()]
    write(tmp_path / "logs/1.jsonl", rows)
    write(tmp_path / "logs/2.jsonl", [row | {"step": 2} for row in rows])
    assert errors(audit("verl")) == {"group-repeated"}
