# One planted fault in each domain, to show what a failure looks like:
#   make run ARGS="--configfile examples/broken.yaml"
release: broken-example

models:
  norm:  # a square inside the norm overflows in fp16
    task: custom
    checkpoint: examples/overflowing_norm.py:build
    repair: false

tokenizers:
  main:  # the export has lost its byte fallback
    sentencepiece: results/examples/tokenizer/train/tokenizer.model
    special_tokens: results/examples/tokenizer/train/special_tokens.json
    exported: results/examples/tokenizer/hf-broken
    chat: {user: "<user>", assistant: "<assistant>", end_of_turn: "<EOS>"}

rl_runs:
  pilot:  # a loss mask trains on tokens that the policy did not sample
    path: results/examples/rl-broken/run
    rescore_rollouts: 0

corpora:
  shuffled:  # most rows have their words out of order
    path: examples/corpus-shuffled.jsonl
    text_field: text
    model: distilbert/distilgpt2
    max_perplexity: 1000

datasets:
  speech:  # one feature is not a finite number
    path: results/examples/speech/synthetic-broken.pt
