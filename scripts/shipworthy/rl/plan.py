from shipworthy.core.steps import Step
from shipworthy.rl.settings import RunSettings

EXAMPLES: tuple[Step, ...] = ()


def plan(name: str, settings: RunSettings) -> list[Step]:
    raise NotImplementedError
