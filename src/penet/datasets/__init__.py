"""Where each kind of data set keeps its files, and how it is split. No torch, so scoring can use it."""

from penet.core.images import image_size
from penet.core.labelled import LabelledImage, LabelSet
from penet.core.taxonomy import Taxonomy
from penet.datasets.source import Source

__all__ = ["LabelSet", "LabelledImage", "Source", "Taxonomy", "image_size"]
