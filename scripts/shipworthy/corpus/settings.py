
from shipworthy.core.settings import Settings


class CorpusSettings(Settings):
    pass
