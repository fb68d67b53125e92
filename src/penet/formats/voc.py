"""Pascal VOC's XML: whole pixels, counted from 1, with both ends inside the box."""

from html import escape

import numpy as np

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
