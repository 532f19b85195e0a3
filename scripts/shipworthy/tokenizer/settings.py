
from shipworthy.core.settings import Settings


class TokenizerSettings(Settings):
    pass
