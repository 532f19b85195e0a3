"""The bases of typed values, and field types that are strict JSON whatever a subject holds."""

import math
from collections.abc import Mapping
from pathlib import Path, PurePath
from typing import Annotated, Any, ClassVar, Self

from pydantic import BaseModel, BeforeValidator, ConfigDict


def plain(value: Any) -> Any:
    """Make a value strict JSON: NaN and infinity become null, lone surrogates become escapes."""
    if isinstance(value, str):
        return value.encode("utf-8", "backslashreplace").decode()
    if isinstance(value, float):
        return float(value) if math.isfinite(value) else None
    if isinstance(value, Mapping):
        return {plain(str(key)): plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [plain(item) for item in value]
    if isinstance(value, PurePath):
        return plain(value.as_posix())
    if isinstance(value, BaseModel):
        return plain(value.model_dump())
    if hasattr(value, "tolist"):
        return plain(value.tolist())
    return value


Text = Annotated[str, BeforeValidator(plain)]
Fields = Annotated[dict[str, Any], BeforeValidator(plain)]


class Model(BaseModel):
    """An immutable value. Unknown fields are ignored, so that stored results keep opening."""

    model_config = ConfigDict(frozen=True, defer_build=True)


class Measured(Model):
    """What one step tells a later one. NaN and infinity survive JSON, since they are results."""

    model_config = ConfigDict(ser_json_inf_nan="constants")


class Stored(Measured):
    """The same, with a file of its own in the step's folder."""

    FILE: ClassVar[str]

    def save(self, folder: Path) -> None:
        (folder / self.FILE).write_text(self.model_dump_json(indent=1) + "\n", encoding="utf-8")

    @classmethod
    def load(cls, folder: Path) -> Self:
        return cls.model_validate_json((folder / cls.FILE).read_bytes())
