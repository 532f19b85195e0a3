from shipworthy.core.steps import Step
from shipworthy.dataset.settings import DatasetSettings

EXAMPLES: tuple[Step, ...] = ()


def plan(name: str, settings: DatasetSettings) -> list[Step]:
    raise NotImplementedError
