"""Pascal VOC's XML: whole pixels, counted from 1, with both ends inside the box."""

from dataclasses import dataclass
from html import escape
from pathlib import Path
from xml.etree import ElementTree

import numpy as np

from penet.core.arrays import Floats, Size
from penet.core.errors import reading
from penet.core.labelled import LabelledImage
from penet.core.taxonomy import Taxonomy

WHOLE, CLEAR = 0.85, 0.95  # with less in frame an object is `truncated`, and with less visible `occluded`
_FILE = """<annotation>
  <folder>JPEGImages</folder>
  <filename>{}</filename>
  <size><width>{}</width><height>{}</height><depth>3</depth></size>
{}</annotation>
"""
_OBJECT = """  <object>
    <name>{}</name>
    <pose>Unspecified</pose>
    <truncated>{:d}</truncated>
    <occluded>{:d}</occluded>
    <difficult>{:d}</difficult>
    <bndbox><xmin>{}</xmin><ymin>{}</ymin><xmax>{}</xmax><ymax>{}</ymax></bndbox>
  </object>
"""


@dataclass(frozen=True, eq=False)
class Annotation:
    """One file as it is written."""

    file_name: str
    size: Size | None  # some tools leave it out, or write 0
    names: list[str]
    corners: Floats  # (N, 4): xmin, ymin, xmax, ymax
    difficult: list[bool]


def read(path: Path) -> Annotation | None:
    """None for an XML file of another kind."""
    with reading(path, "a Pascal VOC annotation", ElementTree.ParseError, LookupError, OverflowError):
        root = ElementTree.parse(path).getroot()
        if root.tag != "annotation":
            return None
        objects = root.findall("object")
        names = [_text(one, "name") for one in objects]
        corners = [
            [float(_text(one, f"bndbox/{edge}")) for edge in ("xmin", "ymin", "xmax", "ymax")] for one in objects
        ]
        if not np.isfinite(corners).all():
            raise ValueError("a corner is not a number")
        width, height = (int(float(root.findtext(f"size/{side}", "").strip() or 0)) for side in ("width", "height"))
    return Annotation(
        file_name=root.findtext("filename", "").strip().replace("\\", "/").rpartition("/")[2],
        size=(width, height) if min(width, height) > 0 else None,
        names=names,
        corners=np.sort(np.reshape(corners, (-1, 2, 2)), axis=1).reshape(-1, 4),  # a box may be drawn from any corner
        difficult=[one.findtext("difficult", "").strip().lower() in ("1", "true") for one in objects],
    )


def _text(element: ElementTree.Element, name: str) -> str:
    if text := element.findtext(name, "").strip():
        return text
    raise ValueError(f"an object has no <{name.rpartition('/')[2]}>")


def to_xml(image: LabelledImage, file_name: str, taxonomy: Taxonomy) -> str:
    """Ignored regions become `difficult` objects, which VOC's scoring neither counts nor penalises."""
    regions, objects = image.regions, []
    first = np.minimum(regions.xyxy[:, :2].round() + 1, image.size)
    corners = np.hstack([first, np.maximum(regions.xyxy[:, 2:].round(), first)]).astype(int).tolist()
    for index, label in enumerate(regions.labels.tolist()):
        in_frame, visible = image.shares[index] if image.shares else (1, 1)
        flags = in_frame < WHOLE, visible < CLEAR, index >= len(image.boxes)
        objects.append(_OBJECT.format(escape(taxonomy.names[label]), *flags, *corners[index]))
    return _FILE.format(escape(file_name), *image.size, "".join(objects))
