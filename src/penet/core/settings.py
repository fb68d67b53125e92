"""The base of all settings. Defaults and descriptions live in `penet.conf`, types and ranges in code."""

import csv
import difflib
import io
from collections.abc import Collection, Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from functools import cache
from pathlib import Path
from typing import Annotated, Any

import yaml
from pydantic import AfterValidator, BaseModel, ConfigDict, Field, ValidationError

from penet.conf import CONF
from penet.core.errors import UserError

MISSING = "???"  # as a default: the setting must be given
IN_COMMAND = ContextVar("IN_COMMAND", default=False)  # whether settings are written as a command takes them
UserPath = Annotated[Path, AfterValidator(Path.expanduser)]  # shells leave the ~ of `data.root=~/x` alone
Share = Annotated[float, Field(ge=0, le=1)]
Seed = Annotated[int, Field(ge=0, lt=2**32)]


def between_commas(value: object) -> object:
    """Lets a setting that holds several words be written as `a,b`, in any letter case."""
    if value is None:
        return []
    return [word.lower() for word in listed(value)] if isinstance(value, str) else value


def listed(text: str) -> list[str]:
    """The items of `a,b` or `[a, b]`. One that holds a comma is in double quotes."""
    inner = text[1:-1] if text.startswith("[") and text.endswith("]") else text
    items = next(csv.reader([" ".join(inner.splitlines())], skipinitialspace=True), [])
    return [item.strip() for item in items if item.strip()]


def as_text(value: object) -> str:
    """A Python value as the command line has it."""
    if isinstance(value, Mapping):
        value = [f"{key}:{item}" for key, item in value.items()]
    if isinstance(value, str) or not isinstance(value, Collection):
        return str(value)
    line = io.StringIO()
    csv.writer(line, lineterminator="").writerow(value)
    return f"[{line.getvalue()}]" if '"' in line.getvalue() else line.getvalue() or "null"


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
    with explained(values, prefix, model.model_fields):
        return model.model_validate(values)


@contextmanager
def explained(values: Mapping[str, Any], prefix: str = "", known: Collection[str] = ()) -> Iterator[None]:
    """Refuse `values` if one is missing, and turn the block's complaint about any into a `UserError`.

    Python's arguments have no `prefix`. Only Python gets an unknown setting this far, and is told the `known` ones.
    """
    if missing := [key for key, value in flattened(values, prefix).items() if str(value) == MISSING]:
        example = missing[0] if IN_COMMAND.get() else missing[0].removeprefix(prefix)
        raise UserError(f"{', '.join(missing)} must be given, as in {example}=...")
    try:
        yield
    except ValidationError as error:
        first = error.errors()[0]
        depth = 2 if isinstance(values.get(str(first["loc"][0])), Mapping) else 1
        key = prefix + ".".join(map(str, first["loc"][:depth]))
        if first["type"] == "extra_forbidden":
            others = known or [name for name in values if name != first["loc"][0]]
            raise unknown_setting(key, others, f"The settings are {', '.join(others)}.") from None
        raise UserError(f"{key}={first['input']} is not valid. {first['msg']}.") from None


def unknown_setting(key: str, known: Collection[str], remedy: str) -> UserError:
    close = difflib.get_close_matches(key, known, 1) or difflib.get_close_matches(key.rpartition(".")[2], known, 1)
    hint = f"Did you mean {close[0]}? " if close else ""
    return UserError(f"{key} is not a setting here. {hint}{remedy}")


def flattened(values: Mapping[str, Any], prefix: str = "") -> dict[str, Any]:
    """With dotted keys."""
    flat: dict[str, Any] = {}
    for key, value in values.items():
        flat |= flattened(value, f"{prefix}{key}.") if isinstance(value, Mapping) else {prefix + key: value}
    return flat
