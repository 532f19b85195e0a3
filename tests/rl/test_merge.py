"""The merge's arithmetic, against merges that PEFT made."""

import shutil

import pytest
import torch
from peft import LoraConfig, get_peft_model
from safetensors.torch import load_file, save_file
from transformers import AutoModelForCausalLM, GPT2Config

from shipworthy.core.findings import NotChecked
from shipworthy.rl.pilot import merge
from tests.checks import errors
from tests.rl.runs import PILOT, read, write


def merged_by_peft(folder, model, size=0.05, **lora):
    torch.manual_seed(0)
    model.save_pretrained(folder / "parent")
    adapted = get_peft_model(model, LoraConfig(**{"r": 4, "lora_alpha": 8, **lora}))
    for parameter in adapted.parameters():
        if parameter.requires_grad:
            parameter.data += torch.randn_like(parameter) * size
    adapted.save_pretrained(folder / "adapter", save_embedding_layers=False)
    adapted.merge_and_unload().save_pretrained(folder / "merged", max_shard_size="200KB")
    return [folder / name for name in ("parent", "adapter", "merged")]


def llama(dtype=torch.float32):
    return AutoModelForCausalLM.from_pretrained(PILOT / "parent", dtype=dtype)


def gpt2():
    config = GPT2Config(
        vocab_size=50, n_embd=16, n_layer=1, n_head=2, bos_token_id=0, eos_token_id=0
    )
    return AutoModelForCausalLM.from_config(config)


def found(*folders):
    return {note.code for note in merge.check_weights(*folders)}


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(
    ("model", "lora"),
    [
        (llama, {"target_modules": "all-linear"}),
        (lambda: llama(torch.bfloat16), {"target_modules": "all-linear"}),
        (lambda: llama(torch.float16), {"use_rslora": True}),
        (llama, {"rank_pattern": {"q_proj": 2}, "alpha_pattern": {"layers.1.self_attn.v_proj": 3}}),
        (llama, {"target_modules": ["embed_tokens"], "modules_to_save": ["norm"]}),
        (gpt2, {"fan_in_fan_out": True, "bias": "lora_only"}),
    ],
)
def test_a_true_merge_passes_and_one_at_another_scale_fails(tmp_path, monkeypatch, model, lora):
    monkeypatch.setattr(merge, "BLOCK_VALUES", 1000)
    folders = merged_by_peft(tmp_path, model(), **lora)
    assert found(*folders) == set()
    config = tmp_path / "adapter/adapter_config.json"
    write(config, read(config) | {"lora_alpha": 9})
    assert found(*folders) == {"merge-mismatch"}


def test_an_update_within_each_values_rounding_is_still_missed_as_a_whole(tmp_path):
    parent, adapter, merged = merged_by_peft(tmp_path, llama(torch.bfloat16), size=1e-4)
    assert found(parent, adapter, merged) == set()
    assert found(parent, adapter, parent) == {"merge-mismatch"}


def test_an_adapter_of_zeros_taught_nothing(tmp_path):
    assert found(*merged_by_peft(tmp_path, llama(), size=0)) == {"no-learning-signal"}


def test_dora_is_said_to_be_unchecked(tmp_path):
    (note,) = merge.check_weights(*merged_by_peft(tmp_path, llama(), use_dora=True))
    assert isinstance(note, NotChecked)


def nudge(weights):
    weights["model.norm.weight"][3] += 1e-6


@pytest.mark.parametrize("plant", [nudge, lambda weights: weights.pop("model.norm.weight")])
def test_a_tensor_that_the_adapter_leaves_alone_must_be_the_parents(run, plant):
    with run.resealed("merged-checkpoint") as folder:
        weights = {k: v.clone() for k, v in load_file(folder / "model.safetensors").items()}
        plant(weights)
        save_file(weights, folder / "model.safetensors")
    assert errors(run.audit()) == {"merge-mismatch"}


def test_the_parent_shipped_as_the_result_is_caught(run):
    with run.resealed("merged-checkpoint") as folder:
        shutil.copyfile(run.folder / "parent/model.safetensors", folder / "model.safetensors")
    assert errors(run.audit()) == {"merge-mismatch"}


def test_the_shipped_config_and_template_are_those_of_training(run):
    with run.resealed("merged-checkpoint") as folder:
        write(folder / "config.json", read(folder / "config.json") | {"rms_norm_eps": 0.1})
        (folder / "chat_template.jinja").write_text("{{ messages }}")
    assert errors(run.audit()) == {"merge-mismatch", "lineage-broken"}
