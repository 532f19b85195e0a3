
from shipworthy.core.settings import Settings


class RunSettings(Settings):
    pass
