"""The kinds of data set. Each is conf/data/<name>.yaml, and the class of that name in this package's <name>.py."""

import importlib
from typing import Annotated, Any

from pydantic import BeforeValidator, SerializeAsAny

from penet.datasets.source import NamedSource


def kind(name: str) -> type[NamedSource]:
    members = vars(importlib.import_module(f"penet.datasets.{name}"))
    found: type[NamedSource] = next(v for key, v in members.items() if isinstance(v, type) and key.lower() == name)
    return found


def _of_its_kind(values: Any) -> Any:
    return kind(values["name"])(**values) if isinstance(values, dict) else values


AnySource = Annotated[SerializeAsAny[NamedSource], BeforeValidator(_of_its_kind)]
