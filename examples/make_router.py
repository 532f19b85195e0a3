"""Fit the example's decision checkpoint: a LoRA adapter and a pointer head on distilgpt2.

The tickets are synthetic, and the fit is brief. It is enough for probabilities that are not flat.
"""

import json
import math
import random
from pathlib import Path
from typing import Any

import torch
from peft import LoraConfig, get_peft_model
from transformers import AutoModel, AutoTokenizer

from shipworthy.core.job import Job
from shipworthy.core.runner import main
from shipworthy.coreml.tasks.decision import Encoder
from shipworthy.coreml.tasks.requests import Question

BASE = "distilbert/distilgpt2"
DELIMITERS = ("{", "|", "[", "]", "}")
HEAD_DIM = 256
STEPS, BATCH = 24, 6

TICKETS = {
    "billing": (
        "I was charged the wrong amount.",
        "Please refund my card.",
        "The invoice is too high.",
    ),
    "shipping": (
        "My parcel has not arrived.",
        "The box was lost in the mail.",
        "Delivery is late again.",
    ),
    "technical": (
        "The app crashes on start.",
        "The site shows an error.",
        "The software will not load.",
    ),
}
URGENCY = ("No hurry.", "This week, please.", "Help me right now!")


def draw_question(draw: random.Random) -> Question:
    team, urgency = draw.choice(list(TICKETS)), draw.randrange(len(URGENCY))
    state = f"{draw.choice(TICKETS[team])} {URGENCY[urgency]}"
    kind = draw.choice(["choice", "choice", "noul", "score"])
    if kind == "noul":
        return Question("", "noul", state, "Urgent?", ["no", "yes"], int(urgency == 2))
    if kind == "score":
        return Question("", "score", state, "How urgent?", ["low", "medium", "high"], urgency)
    teams = list(TICKETS)
    return Question("", "choice", state, "Which team should answer?", teams, teams.index(team))


def loss_of(model: Any, head: Any, encoder: Encoder, questions: list[Question]) -> torch.Tensor:
    encoded = [encoder.encode(question, 64) for question in questions]
    # Padding on the right needs no mask in a causal model.
    ids = torch.nn.utils.rnn.pad_sequence([torch.tensor(e[0]) for e in encoded], batch_first=True)
    losses = []
    for hidden, (own, ends, _), question in zip(
        model(input_ids=ids).last_hidden_state, encoded, questions, strict=True
    ):
        logits = head.k(hidden[list(ends)]) @ head.q(hidden[len(own) - 1]) / math.sqrt(HEAD_DIM)
        losses.append(-logits.log_softmax(-1)[question.label])
    return torch.stack(losses).mean()


def fit(base: Path, folder: Path) -> None:
    torch.manual_seed(0)
    # Sums over threads come out differently for each number of them.
    torch.set_num_threads(1)
    draw = random.Random(0)
    encoder = Encoder(AutoTokenizer.from_pretrained(base), DELIMITERS)
    backbone = AutoModel.from_pretrained(base)
    lora = LoraConfig(
        task_type="FEATURE_EXTRACTION",
        r=4,
        lora_alpha=16,
        target_modules=r"h\.[45]\.attn\.c_attn",
        fan_in_fan_out=True,
    )
    model = get_peft_model(backbone, lora).eval()
    width = backbone.config.hidden_size
    head = torch.nn.ModuleDict({name: torch.nn.Linear(width, HEAD_DIM) for name in "qk"})
    adapter = [weight for weight in model.parameters() if weight.requires_grad]
    optimizer = torch.optim.Adam(
        [{"params": adapter, "lr": 5e-3}, {"params": head.parameters()}], 3e-4
    )
    for step in range(STEPS):
        loss = loss_of(model, head, encoder, [draw_question(draw) for _ in range(BATCH)])
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        print(f"step {step}: loss {loss.item():.3f}")
    model.save_pretrained(folder, save_embedding_layers=False)
    # Both name the base model by its path on this machine.
    (folder / "README.md").unlink(missing_ok=True)
    config = json.loads((folder / "adapter_config.json").read_bytes())
    config["base_model_name_or_path"] = BASE
    (folder / "adapter_config.json").write_text(json.dumps(config, indent=2, sort_keys=True))
    saved = {"base": BASE, "base_revision": None, "head": head.state_dict(), "head_dim": HEAD_DIM}
    torch.save({**saved, "temperature": 1.0}, folder / "head.pt")


def run(job: Job) -> None:
    fit(job.source(BASE), job.folder / "checkpoint")


if __name__ == "__main__":
    main(run)
