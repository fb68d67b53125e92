"""The base of all settings. Defaults and descriptions live in `penet.conf`, types and ranges in code."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from typing import Annotated, Any

import yaml
from pydantic import AfterValidator, BaseModel, ConfigDict, Field, ValidationError

from penet.conf import CONF
from penet.core.errors import UserError

MISSING = "???"  # as a default: the setting must be given
UserPath = Annotated[Path, AfterValidator(Path.expanduser)]  # shells leave the ~ of `data.root=~/x` alone
Share = Annotated[float, Field(ge=0, le=1)]
Seed = Annotated[int, Field(ge=0, lt=2**32)]


def between_commas(value: object) -> object:
    """Lets a setting that holds several words be written as `a,b`."""
    if value is None:
        return []
    return [word.strip().lower() for word in value.strip("[]").split(",")] if isinstance(value, str) else value


@cache
def defaults(name: str) -> Mapping[str, Any]:
    """The values in a file of `penet.conf`, such as "recipe/fast", on top of those of the files that it includes."""
    values = yaml.safe_load((CONF / f"{name}.yaml").read_bytes())
    included: dict[str, Any] = {}
    for entry in values.pop("defaults", ()):
        if entry != "_self_":  # Hydra's notation: a file beside this one, or /name@_here_ for one at the top
            included |= defaults(str(Path(name).parent / entry.removesuffix("@_here_")).lstrip("/"))
    return included | dict(values)


class Frozen(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)


def validate[Model: BaseModel](model: type[Model], values: Mapping[str, Any], prefix: str = "") -> Model:
    with explained(values, prefix):
        return model.model_validate(values)


@contextmanager
def explained(values: Mapping[str, Any], prefix: str = "") -> Iterator[None]:
    """Refuse `values` if one is missing, and turn the block's complaint about any into a `UserError`."""
    if missing := [key for key, value in flattened(values, prefix).items() if str(value) == MISSING]:
        raise UserError(f"{', '.join(missing)} must be given, as in {missing[0]}=... See --help.")
    try:
        yield
    except ValidationError as error:
        first = error.errors()[0]
        depth = 2 if isinstance(values.get(str(first["loc"][0])), Mapping) else 1
        key = prefix + ".".join(map(str, first["loc"][:depth]))
        if first["type"] == "extra_forbidden":
            raise UserError(f"{key} is not a setting here. See --help.") from None
        raise UserError(f"{key}={first['input']} is not valid. {first['msg']}.") from None


def flattened(values: Mapping[str, Any], prefix: str = "") -> dict[str, Any]:
    """With dotted keys."""
    flat: dict[str, Any] = {}
    for key, value in values.items():
        flat |= flattened(value, f"{prefix}{key}.") if isinstance(value, Mapping) else {prefix + key: value}
    return flat
