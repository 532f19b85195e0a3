"""A dataset's steps: one that measures each file, and one that judges them together."""

import os
import re
from pathlib import Path

from shipworthy.core.digests import sha256_json
from shipworthy.core.errors import CannotCheck
from shipworthy.core.layout import RESULTS
from shipworthy.core.steps import Source, Step, example_step
from shipworthy.core.values import Model
from shipworthy.dataset.parts import Part, find_parts
from shipworthy.dataset.settings import DatasetSettings, Layout, Limits

EXAMPLES = (example_step("speech", domain="dataset", env="dataset"),)

MEASURES = "measures.npz"
PROBLEMS = "problems.parquet"
CLEAN = "clean"


class Judging(Model):
    """The judge's settings. `shard_mb` is None where no clean shards are wanted."""

    path: str | None
    splits: dict[str, list[str]]
    parts: list[Part]
    layout: Layout
    limits: Limits
    shard_mb: int | None = None


def plan(name: str, settings: DatasetSettings) -> list[Step]:
    folder = f"datasets/{name}"
    parts = find_parts(settings)
    layout = settings.model_dump(include=set(Layout.model_fields))
    paths = list(dict.fromkeys(part.path for part in parts))
    measuring = [
        Step(
            folder=folder_of_file(folder, path),
            module="shipworthy.dataset.validate",
            env="dataset",
            domain="dataset",
            settings=layout,
            sources=(Source(name=path),),
            intermediates=(MEASURES,),
        )
        for path in paths
    ]
    # A step's old deliverables are removed before it runs, which must never hit an input.
    reads_clean = _holds_any(RESULTS / folder / CLEAN, paths)
    if reads_clean and settings.write_clean:
        raise CannotCheck(
            f"datasets.{name} would write its clean shards over its own input: "
            "give it another name, or turn write_clean off."
        )
    judging = Step(
        folder=folder,
        module="shipworthy.dataset.judge",
        env="dataset",
        domain="dataset",
        settings={
            "path": settings.path,
            "splits": settings.splits,
            "parts": parts,
            "layout": layout,
            "limits": settings.model_dump(include=set(Limits.model_fields)),
            "shard_mb": settings.shard_mb if settings.write_clean else None,
        },
        sources=tuple(Source(name=path) for path in paths if settings.write_clean),
        needs=tuple(step.folder for step in measuring),
        deliverables=(PROBLEMS,) if reads_clean else (PROBLEMS, CLEAN),
        check=f"dataset/{name}",
        survives_errors=True,
    )
    return [*measuring, judging]


def folder_of_file(folder: str, path: str) -> str:
    """Named from the path alone, so that other files coming and going leave it as it is."""
    label = re.sub(r"[^A-Za-z0-9_-]+", "_", Path(path).stem)[:40]
    return f"{folder}/files/{label}-{sha256_json(path)[:12]}"


def _holds_any(folder: Path, paths: list[str]) -> bool:
    if not folder.exists():
        return False
    inside = os.path.realpath(folder) + os.sep
    return any((os.path.realpath(path) + os.sep).startswith(inside) for path in paths)
