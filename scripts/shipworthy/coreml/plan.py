from shipworthy.core.steps import Step
from shipworthy.coreml.settings import ModelSettings

EXAMPLES: tuple[Step, ...] = ()


def plan(name: str, settings: ModelSettings) -> list[Step]:
    raise NotImplementedError
