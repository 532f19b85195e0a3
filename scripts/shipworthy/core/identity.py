"""Identify a checkpoint or a tokenizer folder by content, without loading either."""

import json
from pathlib import Path

from shipworthy.core.digests import Digests, sha256_json
from shipworthy.core.facts import CheckpointIdentity, TokenizerIdentity


def identify_checkpoint(
    folder: Path, digests: Digests, embedding_rows: int | None = None
) -> CheckpointIdentity | None:
    """None where the folder holds no weights. `embedding_rows` is the loaded model's count."""
    weights = [f for p in ("*.safetensors", "*model*.bin", "head.pt") for f in folder.glob(p)]
    if not weights:
        return None
    config = folder / "config.json"
    return CheckpointIdentity(
        weights_sha256=sha256_json(sorted(digests.file(file) for file in weights)),
        config_sha256=sha256_json(json.loads(config.read_bytes())) if config.is_file() else None,
        embedding_rows=embedding_rows,
    )


def identify_tokenizer(folder: Path) -> TokenizerIdentity | None:
    """None where the folder holds no `tokenizer.json`."""
    pipeline, template = folder / "tokenizer.json", folder / "chat_template.jinja"
    if not pipeline.is_file():
        return None
    return TokenizerIdentity(
        pipeline_sha256=sha256_json(json.loads(pipeline.read_bytes())),
        chat_template_sha256=sha256_json(template.read_text("utf-8"))
        if template.is_file()
        else None,
    )
