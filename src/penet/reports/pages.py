"""Rendering a template, and the pictures that go into it."""

import base64
import io
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, TypeVar

import numpy as np
from jinja2 import Environment, PackageLoader, StrictUndefined
from PIL import Image

from penet.core.boxes import Boxes, sides
from penet.core.images import read_image, resize, zoomed
from penet.core.labelled import LabelledImage

PICTURE_SIDE = 1400  # pixels; larger photos are reduced
T = TypeVar("T")


@dataclass(frozen=True)
class Shape:
    xywh: list[float]
    style: str  # a CSS class of base.html
    text: str


@dataclass(frozen=True)
class Picture:
    """A photo whose boxes are drawn over it as SVG, so that they stay sharp and can be hovered."""

    name: str
    size: tuple[int, int]
    uri: str
    shapes: list[Shape]


def shapes(boxes: Boxes, style: str, texts: Sequence[str]) -> list[Shape]:
    rows = np.hstack([boxes.xyxy[:, :2], sides(boxes.xyxy)]).round(1).tolist()
    return [Shape(row, style, text) for row, text in zip(rows, texts, strict=True)]


def picture(image: LabelledImage, drawn: list[Shape]) -> Picture:
    size = zoomed(image.size, min(1, PICTURE_SIDE / max(image.size)))
    jpeg = io.BytesIO()
    Image.fromarray(resize(read_image(image.path, size), size)).save(jpeg, "JPEG", quality=70)
    return Picture(
        image.name, image.size, "data:image/jpeg;base64," + base64.b64encode(jpeg.getvalue()).decode(), drawn
    )


def spread(items: Sequence[T], most: int) -> list[T]:
    """At most `most` items, evenly spaced."""
    return [items[index] for index in np.linspace(0, len(items) - 1, min(most, len(items))).round().astype(int)]


def render(template: str, **values: Any) -> str:
    environment = Environment(loader=PackageLoader("penet.reports"), autoescape=True, undefined=StrictUndefined)
    return environment.get_template(template).render(**values)
