"""Make examples/rl-pilot again: `python examples/train_rl_pilot.py NEW_FOLDER`.

A tiny Llama is warmed up on generated conversations, then trained with TRL's GRPO under the
recorder. A share of the warm-up's conversations are careless, so that RL has work to do.
"""

import json
import os
import random
import sys
import tempfile
from pathlib import Path
from typing import Any

os.environ |= {"HF_HUB_DISABLE_TELEMETRY": "1", "TRL_EXPERIMENTAL_SILENCE": "1"}

import torch
from datasets import Dataset
from peft import LoraConfig
from tokenizers import Tokenizer, decoders, models, pre_tokenizers, trainers
from transformers import LlamaConfig, LlamaForCausalLM, PreTrainedTokenizerFast, set_seed
from trl import GRPOConfig, GRPOTrainer

from shipworthy.rl import record
from shipworthy.rl.environment import Orders, environment_reward

Row = dict[str, Any]

SEED = 0
WARM_UP_STEPS = 1300
WARM_UP_BATCH = 16
KEPT_WARM_UP_ROWS = 300
SKIPPING_SHARE = 0.45
ADDING_SHARE = 0.15

CHAT_TEMPLATE = (
    "{% for message in messages %}<|{{ message.role }}|>"
    "{% if message.role == 'assistant' %}{% generation %}{{ message.content or '' }}"
    "{% for call in message.tool_calls or [] %}<call>"
    '{"name": {{ call.function.name | tojson }}, '
    '"arguments": {{ call.function.arguments | tojson }}}'
    "</call>{% endfor %}<|end|>{% endgeneration %}"
    "{% else %}{{ message.content }}<|end|>{% endif %}{% endfor %}"
    "{% if add_generation_prompt %}<|assistant|>{% endif %}"
)
RESPONSE_TEMPLATE = {
    "defaults": {"role": "assistant"},
    "start_anchor": "<|assistant|>",
    "fields": {
        "tool_calls": {
            "open": "<call>",
            "close": "</call>",
            "repeats": True,
            "content": "json",
            "transform": {"type": "function", "function": "{content}"},
        },
        "content": {"close": "<|end|>", "content": "text"},
    },
}
CONTROLS = ["<|pad|>", "<|end|>", "<|system|>", "<|user|>", "<|assistant|>", "<|tool|>"]


def order(number: int) -> Row:
    rng = random.Random(number)
    return {
        "id": f"order-{number}",
        "prompt": [{"role": "user", "content": f"What is the total of order {number}?"}],
        "episode_seed": number,
        "order_id": str(number),
        "private_facts": {"quantity": rng.randint(2, 9), "unit_price": rng.randint(2, 9)},
    }


def comparison(a: int, b: int) -> Row:
    return {
        "id": f"larger-{a}-{b}",
        "question": f"Which is larger, {a} or {b}?",
        "answer": max(a, b),
    }


def order_conversation(task: Row, rng: random.Random) -> list[Row]:
    """Some skip the calculator, and some add the two numbers where they should multiply."""
    environment = Orders()
    environment.reset(**task)
    quantity, price = task["private_facts"].values()
    sign = "+" if rng.random() < ADDING_SHARE else "*"
    messages = list(task["prompt"])
    for name, arguments in (
        ("lookup", {"order_id": task["order_id"]}),
        ("calculator", {"expression": f"{quantity}{sign}{price}"}),
    ):
        call = {"type": "function", "function": {"name": name, "arguments": arguments}}
        result = str(getattr(environment, name)(**arguments))
        messages.append({"role": "assistant", "content": "", "tool_calls": [call]})
        messages.append({"role": "tool", "name": name, "content": result})
    if rng.random() < SKIPPING_SHARE:
        del messages[-2:]
    return [*messages, {"role": "assistant", "content": result}]


def comparison_conversation(item: Row) -> list[Row]:
    return [
        {"role": "user", "content": item["question"]},
        {"role": "assistant", "content": str(item["answer"])},
    ]


def openai_shape(messages: list[Row]) -> Row:
    shaped: list[Row] = []
    for message in messages:
        if calls := message.get("tool_calls"):
            function = calls[0]["function"]
            function = {**function, "arguments": json.dumps(function["arguments"])}
            call = {"id": f"call_{len(shaped)}", "type": "function", "function": function}
            shaped.append({"role": "assistant", "content": None, "tool_calls": [call]})
        elif message["role"] == "tool":
            answered = shaped[-1]["tool_calls"][0]["id"]
            shaped.append({"role": "tool", "tool_call_id": answered, "content": message["content"]})
        else:
            shaped.append(message)
    return {"messages": shaped}


def make_tokenizer(conversations: list[list[Row]]) -> PreTrainedTokenizerFast:
    """Byte-level BPE that keeps digits apart and lets the fixed phrases merge."""
    backend = Tokenizer(models.BPE())
    backend.pre_tokenizer = pre_tokenizers.Sequence(
        [
            pre_tokenizers.Digits(individual_digits=True),
            pre_tokenizers.ByteLevel(add_prefix_space=False, use_regex=False),
        ]
    )
    backend.decoder = decoders.ByteLevel()
    texts = [
        json.dumps(message["tool_calls"][0]["function"])
        if "tool_calls" in message
        else message["content"]
        for messages in conversations
        for message in messages
    ]
    alphabet = pre_tokenizers.ByteLevel.alphabet()
    backend.train_from_iterator(
        texts,
        trainers.BpeTrainer(
            vocab_size=382, special_tokens=CONTROLS, initial_alphabet=alphabet, show_progress=False
        ),
    )
    backend.add_tokens(["<call>", "</call>"])
    return PreTrainedTokenizerFast(
        tokenizer_object=backend,
        pad_token="<|pad|>",
        eos_token="<|end|>",
        chat_template=CHAT_TEMPLATE,
        response_template=RESPONSE_TEMPLATE,
        model_max_length=256,
        padding_side="left",
        truncation_side="left",
    )


def warm_up(conversations: list[list[Row]], tokenizer: PreTrainedTokenizerFast) -> LlamaForCausalLM:
    """One pass, with the loss on the assistant's tokens alone."""
    set_seed(SEED)
    model = LlamaForCausalLM(
        LlamaConfig(
            vocab_size=len(tokenizer),
            hidden_size=64,
            intermediate_size=192,
            num_hidden_layers=2,
            num_attention_heads=4,
            max_position_embeddings=256,
            tie_word_embeddings=True,
            bos_token_id=None,
            pad_token_id=tokenizer.pad_token_id,
            eos_token_id=tokenizer.eos_token_id,
        )
    )
    optimizer = torch.optim.AdamW(model.parameters())
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimizer, 4e-3, total_steps=WARM_UP_STEPS)
    for start in range(0, len(conversations), WARM_UP_BATCH):
        batch = tokenizer.apply_chat_template(
            conversations[start : start + WARM_UP_BATCH],
            padding=True,
            return_tensors="pt",
            return_assistant_tokens_mask=True,
        )
        labels = batch["input_ids"].masked_fill(batch["assistant_masks"] == 0, -100)
        model(input_ids=batch["input_ids"], labels=labels).loss.backward()
        torch.nn.utils.clip_grad_norm_(model.parameters(), 1.0)
        optimizer.step()
        schedule.step()
        optimizer.zero_grad()
    return model


def make_splits() -> tuple[list[Row], list[Row], list[Row], list[list[Row]]]:
    """Train, test and retention items, and a warm-up that shares no order or pair with them."""
    rng = random.Random(SEED)
    orders = [order(number) for number in rng.sample(range(100, 1000), 900)]
    pairs = rng.sample([(a, b) for a in range(10, 100) for b in range(10, a)], 4005)
    items = [comparison(*rng.sample(pair, 2)) for pair in pairs]
    conversations = [
        order_conversation(rng.choice(orders[96:]), rng)
        if rng.random() < 0.6
        else comparison_conversation(rng.choice(items[100:]))
        for _ in range(WARM_UP_STEPS * WARM_UP_BATCH)
    ]
    return orders[:32], orders[32:96], items[:100], conversations


def make_parent(conversations: list[list[Row]]) -> None:
    tokenizer = make_tokenizer(conversations)
    tokenizer.save_pretrained("parent")
    tokenizer.padding_side = "right"
    warm_up(conversations, tokenizer).save_pretrained("parent")
    distinct = dict.fromkeys(json.dumps(openai_shape(row)) + "\n" for row in conversations)
    Path("sft.jsonl").write_text("".join(list(distinct)[:KEPT_WARM_UP_ROWS]))


def train(tasks: list[Row], test: list[Row], retention: list[Row], scratch: str) -> None:
    trainer = GRPOTrainer(
        model="parent",
        reward_funcs=environment_reward,
        environment_factory=Orders,
        train_dataset=Dataset.from_list(tasks),
        peft_config=LoraConfig(r=4, lora_alpha=8, target_modules=r".*\.(v_proj|down_proj)"),
        args=GRPOConfig(
            scratch,
            max_steps=12,
            learning_rate=1e-2,
            num_generations=8,
            per_device_train_batch_size=8,
            max_completion_length=64,
            max_tool_calling_iterations=3,
            temperature=0.9,
            seed=SEED,
            use_cpu=True,
            bf16=False,
            gradient_checkpointing=False,
            save_strategy="no",
            report_to=[],
        ),
    )
    record(trainer, ".", test=test, retention=retention)
    trainer.train()


def main(folder: Path) -> None:
    torch.set_num_threads(1)
    folder.mkdir(parents=True)
    # From inside the folder, every path that gets recorded is relative to it.
    os.chdir(folder)
    Path(".gitattributes").write_text("* -text\n")
    tasks, test, retention, conversations = make_splits()
    make_parent(conversations)
    with tempfile.TemporaryDirectory() as scratch:
        train(tasks, test, retention, scratch)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
