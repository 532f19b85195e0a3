
from shipworthy.core.settings import Links


class ModelSettings(Links):
    pass
