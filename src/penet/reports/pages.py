"""Rendering a page: one file that holds its data, its pictures, its scripts and Bokeh's."""

import json
from collections.abc import Mapping, Sequence
from datetime import date
from importlib.metadata import distribution, version
from pathlib import Path
from typing import Any

import numpy as np
from jinja2 import Environment, PackageLoader, StrictUndefined

from penet.core.provenance import Provenance, as_texts

PAGE_BYTES = 19_000_000
SCRIPT_BYTES = 1_700_000
LEAST_ROOM = 2_000_000  # for pictures, on a page whose other data alone would fill it
_BOKEH = ("bokeh.min.js", "bokeh-api.min.js")


def spread[T](items: Sequence[T], most: int) -> list[T]:
    """At most `most` items, evenly spaced."""
    return [items[index] for index in np.linspace(0, len(items) - 1, min(most, len(items))).round().astype(int)]


def room_beside(data: Mapping[str, Any], markup: int = 0) -> int:
    """The bytes that are left for pictures on a page with this data, and `markup` bytes of tables."""
    return max(LEAST_ROOM, PAGE_BYTES - SCRIPT_BYTES - markup - len(_json(data)))


def render(template: str, data: Mapping[str, Any], made_by: Provenance | None, **values: Any) -> str:
    """`values` fill the template. `data` is for its script, which puts text into the page only as text."""
    environment = Environment(loader=PackageLoader("penet.reports"), autoescape=True, undefined=StrictUndefined)
    origin = as_texts(made_by or {"penet": version("penet")})
    return environment.get_template(template).render(
        data=_json(data), bokeh=_bokeh, origin=origin, today=date.today().isoformat(), **values
    )


def _json(data: Mapping[str, Any]) -> str:
    """With no `<`, which could end the element that holds it."""
    text = json.dumps(data, separators=(",", ":"), allow_nan=False, default=lambda value: value.tolist())
    return text.replace("<", r"\u003c")


def _bokeh() -> str:
    """Found without importing Bokeh, which takes a second."""
    folder = Path(str(distribution("bokeh").locate_file("bokeh/server/static/js")))
    return "\n".join((folder / name).read_text("utf-8") for name in _BOKEH)
