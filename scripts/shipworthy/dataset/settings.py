
from shipworthy.core.settings import Settings


class DatasetSettings(Settings):
    pass
