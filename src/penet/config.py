"""From `key=value` words to a command's settings. Only the command line uses Hydra."""

import json
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import hydra
import yaml
from hydra.core.global_hydra import GlobalHydra
from omegaconf import OmegaConf

from penet import usage
from penet.conf import CONF
from penet.core.errors import UserError
from penet.core.settings import unknown_setting

_MAY_BE_EMPTY = ("formats", "note")


def compose(command: str, overrides: Sequence[str], from_python: bool = False) -> dict[str, Any]:
    """Hydra picks the groups. Values bypass its grammar, in which the commas and brackets of a path mean something."""
    given = dict(map(_split, overrides))
    choices = [_choice(group, given.pop(group)) for group in usage.groups(command) if group in given]
    with _own_hydra():
        values: Any = OmegaConf.to_container(hydra.compose(command, choices))
    slots = _slots(values)
    for key, text in given.items():
        if key not in slots:
            asking = f'penet.run("{command}", "--help")' if from_python else f"`penet {command} --help`"
            raise unknown_setting(key, [*slots, *usage.groups(command)], f"{asking} lists them.")
        if not text.strip() and key not in _MAY_BE_EMPTY:  # most often a shell variable that is not set
            nothing = "None" if from_python else "null"
            raise UserError(f"{key}= is empty. Give it a value, write {key}={nothing} to clear it, or leave it out.")
        slots[key][key.rpartition(".")[2]] = None if text in ("", "null", "None") else text
    return dict(values)


@contextmanager
def _own_hydra() -> Iterator[None]:
    """Hydra has one instance a process, which may be that of the caller's own `@hydra.main`."""
    instance = GlobalHydra.instance()
    theirs = instance.hydra
    instance.clear()
    try:
        with hydra.initialize_config_dir(str(CONF), version_base="1.3"):
            yield
    finally:
        GlobalHydra.instance().hydra = theirs


def to_yaml(values: dict[str, Any]) -> str:
    return yaml.safe_dump(values, sort_keys=False, allow_unicode=True)


def typed(value: Any) -> Any:
    """Numbers and booleans from the command line as such, not as text."""
    if isinstance(value, dict):
        return {key: typed(item) for key, item in value.items()}
    plain = isinstance(value, str) and re.fullmatch(r"true|false|-?(0|[1-9]\d*)(\.\d+)?(e-?\d+)?", value)
    return json.loads(value) if plain else value


def _split(word: str) -> tuple[str, str]:
    key, equals, text = word.partition("=")
    if not equals:
        raise UserError(f"{word!r} is not a setting. Write key=value, and quote a value that has spaces.")
    quoted = len(text) > 1 and text[0] == text[-1] and text[0] in "'\""  # as Hydra's users are used to writing
    return key.lstrip("+"), text[1:-1] if quoted else text


def _choice(group: str, option: str) -> str:
    if option not in usage.options(group):
        raise UserError(f"{group}={option} is not available. Choose from {', '.join(usage.options(group))}.")
    return f"{group}={option}"


def _slots(values: dict[str, Any], prefix: str = "") -> dict[str, dict[str, Any]]:
    """Each dotted key, with the dictionary that holds its value."""
    slots: dict[str, dict[str, Any]] = {}
    for key, value in values.items():
        slots |= _slots(value, f"{prefix}{key}.") if isinstance(value, dict) else {prefix + key: values}
    return slots
