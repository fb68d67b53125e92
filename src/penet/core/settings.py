"""The base of every command's settings. Defaults and descriptions live in `penet.conf`, types and ranges in code."""

from pathlib import Path
from typing import Annotated

from pydantic import AfterValidator, BaseModel, ConfigDict, Field

UserPath = Annotated[Path, AfterValidator(Path.expanduser)]  # shells leave the ~ of `data.root=~/x` alone
Share = Annotated[float, Field(ge=0, le=1)]
Seed = Annotated[int, Field(ge=0, lt=2**32)]


def between_commas(value: object) -> object:
    """Lets a setting that holds several words be written as `a,b`."""
    if value is None:
        return []
    return [word.strip().lower() for word in value.strip("[]").split(",")] if isinstance(value, str) else value


class Frozen(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)
