from shipworthy.core.steps import Step
from shipworthy.tokenizer.settings import TokenizerSettings

EXAMPLES: tuple[Step, ...] = ()


def plan(name: str, settings: TokenizerSettings) -> list[Step]:
    raise NotImplementedError
