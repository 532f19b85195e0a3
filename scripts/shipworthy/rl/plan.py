"""The steps of an RL audit: read the evidence, rescore a sample, and judge."""

from shipworthy.core.plugins import plugin_file
from shipworthy.core.steps import Source, Step, example_step
from shipworthy.rl.settings import AuditSettings, JudgeStep, RescoreSettings, RunSettings

EXAMPLES = (example_step("rl-broken", domain="rl", env="rl"),)

MEASUREMENT = "measurement.json"
GAPS = "gaps.json"
HELD_OUT = "held-out.jsonl"
AUDIT = "audit.json"
STEPS = "steps.csv"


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
            settings=settings.part(AuditSettings),
            sources=tuple(dict.fromkeys([*run, *others])),
            intermediates=(MEASUREMENT, HELD_OUT),
        )
    ]
    if settings.format == "pilot" and settings.rescore_rollouts:
        steps.append(
            Step(
                folder=f"{folder}/rescore",
                module="shipworthy.rl.rescore",
                env="rl-model",
                domain="rl",
                settings=settings.part(RescoreSettings),
                sources=tuple(run),
                intermediates=(GAPS,),
            )
        )
    judge = Step(
        folder=folder,
        module="shipworthy.rl.judge",
        env="rl",
        domain="rl",
        settings=settings.part(JudgeStep),
        needs=tuple(step.folder for step in steps),
        deliverables=(AUDIT, STEPS),
        intermediates=(HELD_OUT,),
        check=f"rl/{name}",
        survives_errors=True,
    )
    return [*steps, judge]
