"""Tiny random models, and their perplexity by transformers' own loss on one text at a time."""

import json
import math
from functools import cache

import torch
from tokenizers import Tokenizer, decoders, models, pre_tokenizers, processors, trainers
from transformers import AutoConfig, AutoModelForCausalLM, AutoTokenizer, PreTrainedTokenizerFast

from tests.corpus.corpora import EXAMPLE

TEXTS = [json.loads(line)["text"] for line in EXAMPLE.read_text().splitlines()]
# More than one stretch of the chunked output layer, and not a whole number of them.
VOCABULARY = 1100
SHAPE = {
    "vocab_size": VOCABULARY,
    "hidden_size": 32,
    "intermediate_size": 64,
    "num_hidden_layers": 2,
    "num_attention_heads": 4,
    "num_key_value_heads": 2,
    "head_dim": 8,
    "max_position_embeddings": 128,
    # Large weights, so that a wrong mask or a missing cap moves the scores.
    "initializer_range": 0.3,
    "bos_token_id": 0,
    "eos_token_id": 0,
    "pad_token_id": None,
}


@cache
def _trained():
    tokenizer = Tokenizer(models.BPE())
    tokenizer.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
    tokenizer.decoder = decoders.ByteLevel()
    trainer = trainers.BpeTrainer(
        vocab_size=VOCABULARY,
        special_tokens=["<s>"],
        initial_alphabet=pre_tokenizers.ByteLevel.alphabet(),
        show_progress=False,
    )
    tokenizer.train_from_iterator(TEXTS, trainer)
    return tokenizer.to_str()


def save_tokenizer(folder, adds_bos=False, **options):
    tokenizer = Tokenizer.from_str(_trained())
    if adds_bos:
        tokenizer.post_processor = processors.TemplateProcessing(
            single="<s> $A", special_tokens=[("<s>", 0)]
        )
    PreTrainedTokenizerFast(tokenizer_object=tokenizer, **options).save_pretrained(folder)


def save_model(folder, kind="llama", seed=0, **config):
    """A value of `...` leaves a key of the usual shape out."""
    torch.manual_seed(seed)
    values = {key: value for key, value in {**SHAPE, **config}.items() if value is not ...}
    AutoModelForCausalLM.from_config(AutoConfig.for_model(kind, **values)).save_pretrained(folder)
    save_tokenizer(folder, bos_token="<s>")
    return folder


class Reference:
    def __init__(self, source):
        self.tokenizer = AutoTokenizer.from_pretrained(source)
        self.model = AutoModelForCausalLM.from_pretrained(
            source, dtype=torch.float32, attn_implementation="eager"
        )

    def ids(self, text):
        return self.tokenizer(text)["input_ids"]

    def nats(self, ids, unscored=1):
        """The summed loss of all tokens after the first few."""
        labels = [-100] * unscored + ids[unscored:]
        with torch.no_grad():
            output = self.model(torch.tensor([ids]), labels=torch.tensor([labels]), use_cache=False)
        return output.loss.item() * (len(ids) - unscored)

    def perplexity(self, text):
        ids = self.ids(text)
        return math.exp(self.nats(ids) / (len(ids) - 1))
