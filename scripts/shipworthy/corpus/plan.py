from shipworthy.core.steps import Step
from shipworthy.corpus.settings import CorpusSettings

EXAMPLES: tuple[Step, ...] = ()


def plan(name: str, settings: CorpusSettings) -> list[Step]:
    raise NotImplementedError
