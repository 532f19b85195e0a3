"""The steps for one tokenizer: sweep, mend, and judge."""

import glob
from pathlib import Path

from shipworthy.core.files import files_under
from shipworthy.core.steps import Source, Step, example_step
from shipworthy.tokenizer.settings import JudgeSettings, SweepSettings, TokenizerSettings

EXAMPLES = (example_step("tokenizer", domain="tokenizer", env="tokenizer"),)

MEASUREMENT = "measurement.json"
MENDED = "mended"
CORPUS_SUFFIXES = (".txt", ".jsonl", ".parquet")


def plan(name: str, settings: TokenizerSettings) -> list[Step]:
    folder = f"tokenizers/{name}"
    folders = (settings.exported, settings.sentencepiece, settings.huggingface)
    sources = [Source(name=source, hub=True, weights=False) for source in folders if source]
    corpus = list(dict.fromkeys(file for pattern in settings.corpus for file in _files(pattern)))
    sources += [Source(name=file) for file in (settings.special_tokens, *corpus) if file]
    sweep = Step(
        folder=f"{folder}/sweep",
        module="shipworthy.tokenizer.sweep",
        env="tokenizer",
        domain="tokenizer",
        settings=settings.model_dump(include=set(SweepSettings.model_fields)) | {"corpus": corpus},
        sources=tuple(dict.fromkeys(sources)),
        deliverables=(MEASUREMENT,),
    )
    mend = sweep.model_copy(
        update={
            "folder": f"{folder}/repair",
            "module": "shipworthy.tokenizer.mend",
            "needs": (sweep.folder,),
            "deliverables": (MEASUREMENT, MENDED),
        }
    )
    measuring = [sweep, mend] if settings.repair else [sweep]
    verify = Step(
        folder=folder,
        module="shipworthy.tokenizer.verify",
        env="tokenizer",
        domain="tokenizer",
        settings=settings.model_dump(include=set(JudgeSettings.model_fields)),
        needs=tuple(step.folder for step in measuring),
        check=f"tokenizer/{name}",
        # A repair that breaks must not hide the faults that called for it.
        survives_errors=True,
    )
    return [*measuring, verify]


def _files(pattern: str) -> list[str]:
    """Expanded here, so that a file that is added changes the step."""
    if Path(pattern).is_dir():
        files = files_under(Path(pattern))
        return [str(file) for file in files if file.suffix.lower() in CORPUS_SUFFIXES] or [pattern]
    if Path(pattern).exists():
        return [pattern]
    return sorted(glob.glob(pattern, recursive=True)) or [pattern]
