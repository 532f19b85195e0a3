"""Field types that always come out as strict JSON, whatever a subject put into them."""

import math
from collections.abc import Mapping
from pathlib import PurePath
from typing import Annotated, Any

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
