"""The steps of an RL audit: read the evidence, rescore a sample, and judge."""

from shipworthy.core.plugins import plugin_file
from shipworthy.core.steps import Source, Step, example_step
from shipworthy.rl.settings import RunSettings

EXAMPLES = (example_step("rl-broken", domain="rl", env="rl"),)

_THRESHOLDS = {"max_accuracy_drop", "max_logprob_gap"}
_SAMPLE = {"rescore_rollouts", "seed"}


def plan(name: str, settings: RunSettings) -> list[Step]:
    folder = f"rl/{name}"
    run = [Source(name=settings.path)]
    run += [Source(name=settings.parent, hub=True)] if settings.parent else []
    plugins = [settings.environment, settings.folder_hash, settings.gate]
    others = [
        Source(name=str(plugin_file(p)))
        for p in (*plugins, *settings.tools, *settings.rewards)
        if p
    ]
    if settings.tokenizer:
        others.append(Source(name=settings.tokenizer, hub=True, weights=False))
    steps = [
        Step(
            folder=f"{folder}/audit",
            module="shipworthy.rl.audit",
            env="rl",
            domain="rl",
            settings=settings.model_dump(exclude=_THRESHOLDS | _SAMPLE),
            sources=tuple(dict.fromkeys([*run, *others])),
            intermediates=("measured.json", "held-out.jsonl"),
        )
    ]
    if settings.format == "pilot" and settings.rescore_rollouts:
        steps.append(
            Step(
                folder=f"{folder}/rescore",
                module="shipworthy.rl.rescore",
                env="rl-model",
                domain="rl",
                settings=settings.model_dump(include={"path", "parent", *_SAMPLE}),
                sources=tuple(run),
                intermediates=("gaps.json",),
            )
        )
    judge = Step(
        folder=folder,
        module="shipworthy.rl.judge",
        env="rl",
        domain="rl",
        settings=settings.model_dump(include={"format", *_THRESHOLDS}),
        needs=tuple(step.folder for step in steps),
        deliverables=("audit.json", "steps.csv"),
        intermediates=("held-out.jsonl",),
        check=f"rl/{name}",
        survives_errors=True,
    )
    return [*steps, judge]
