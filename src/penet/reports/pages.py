"""Rendering a template, and the pictures that go into a page."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from jinja2 import Environment, PackageLoader, StrictUndefined

from penet.core.boxes import Boxes, sides
from penet.core.labelled import LabelledImage
from penet.reports.pictures import Cut, cut_out

PICTURE_SIDE = 1400  # pixels; larger photos are reduced


@dataclass(frozen=True)
class Shape:
    xywh: list[float]
    style: str  # a CSS class of base.html
    text: str


@dataclass(frozen=True)
class Picture:
    """A photo whose boxes are drawn over it as SVG, so that they stay sharp and can be hovered."""

    name: str
    view: tuple[int, int, int, int]  # the part of the photo that it shows: left, top, width, height
    uri: str
    shapes: list[Shape]


def shapes(boxes: Boxes, style: str, texts: Sequence[str]) -> list[Shape]:
    rows = np.hstack([boxes.xyxy[:, :2], sides(boxes.xyxy)]).round(1).tolist()
    return [Shape(row, style, text) for row, text in zip(rows, texts, strict=True)]


def pictures(drawings: dict[LabelledImage, list[Shape]]) -> list[Picture]:
    """Whole photos."""
    cuts = [Cut(image, None, PICTURE_SIDE) for image in drawings]
    uris = cut_out(cuts)
    return [Picture(cut.image.name, cut.view, uris[cut], drawings[cut.image]) for cut in cuts]


def spread[T](items: Sequence[T], most: int) -> list[T]:
    """At most `most` items, evenly spaced."""
    return [items[index] for index in np.linspace(0, len(items) - 1, min(most, len(items))).round().astype(int)]


def render(template: str, **values: Any) -> str:
    environment = Environment(loader=PackageLoader("penet.reports"), autoescape=True, undefined=StrictUndefined)
    return environment.get_template(template).render(**values)
