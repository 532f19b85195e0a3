"""The steps of a corpus: read it once, score it in shards, then filter it."""

import math
from typing import Any

from shipworthy.core.settings import Settings
from shipworthy.core.steps import Source, Step
from shipworthy.corpus.inputs import matches, text_megabytes
from shipworthy.corpus.settings import (
    MAX_SHARDS,
    CorpusSettings,
    FilterSettings,
    ScoreSettings,
    TextSettings,
)

EXAMPLES: tuple[Step, ...] = ()

SHARD_MEGABYTES = 8

TEXTS = "texts.parquet"
INDEX = "index.parquet"
READING = "reading.json"
LOSSES = "losses.parquet"
SCORING = "scoring.json"
SCORES = "scores.parquet"
KEPT_TEXT = "kept-text.parquet"


def plan(name: str, settings: CorpusSettings) -> list[Step]:
    folder = f"corpora/{name}"
    sources = tuple(Source(name=path) for path in matches(settings.path))
    read = Step(
        folder=f"{folder}/read",
        module="shipworthy.corpus.read_corpus",
        env="corpus",
        domain="corpus",
        settings=_part(settings, TextSettings),
        sources=sources,
        intermediates=(TEXTS, INDEX, READING),
    )
    shards = _shards(folder, settings, read)
    judge = Step(
        folder=folder,
        module="shipworthy.corpus.filter",
        env="corpus",
        domain="corpus",
        settings=_part(settings, FilterSettings),
        sources=sources,
        needs=(read.folder, *(shard.folder for shard in shards)),
        deliverables=(SCORES, "kept.*", "removed.*", "malformed.*"),
        intermediates=(KEPT_TEXT,),
        check=f"corpus/{name}",
    )
    return [read, *shards, judge]


def _shards(folder: str, settings: CorpusSettings, read: Step) -> list[Step]:
    if settings.model is None:
        return []
    count = settings.shards or _shards_by_size(settings.path)
    shared = {
        **_part(settings, ScoreSettings),
        "shards": count,
        "gpu": int(settings.gpu or settings.device == "cuda"),
    }
    return [
        Step(
            folder=f"{folder}/shards/{shard}",
            module="shipworthy.corpus.score_perplexity",
            env="corpus-model",
            domain="corpus",
            settings={**shared, "shard": shard},
            sources=(Source(name=settings.model, hub=True),),
            needs=(read.folder,),
            intermediates=(LOSSES, SCORING),
        )
        for shard in range(count)
    ]


def _shards_by_size(path: str) -> int:
    return min(MAX_SHARDS, max(1, math.ceil(text_megabytes(path) / SHARD_MEGABYTES)))


def _part(settings: CorpusSettings, group: type[Settings]) -> dict[str, Any]:
    return settings.model_dump(include=set(group.model_fields))
