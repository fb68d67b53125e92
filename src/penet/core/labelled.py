"""Images with their boxes: all that labelling, training, prediction and scoring exchange."""

import hashlib
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from penet.core.arrays import Floats, Size
from penet.core.boxes import Boxes
from penet.core.taxonomy import Taxonomy

ANY_CLASS = -1  # the label of an ignored region that belongs to no class
# The `fingerprints` of a network's val photos. None for one that stores none: its run took the last photos by name.
HeldOut = tuple[str, ...] | None


@dataclass(frozen=True, eq=False)
class LabelledImage:
    id: int
    name: str  # relative to the image folder, with forward slashes
    path: Path
    size: Size
    boxes: Boxes
    ignored: Boxes = field(default_factory=Boxes.empty)
    group: str = ""  # images of one group (a video, say) stay on one side of a split
    objects: tuple[int | str, ...] = ()  # in a survey set: the mark of each box, then of each ignored region
    shares: tuple[tuple[float, float], ...] = ()  # for each of those: how much is in frame, and how much of that shows
    split: str | None = None  # where the set stores its split
    unlabelled: tuple[int, ...] = ()  # in a joint set: the classes that this image's own set does not label
    closer: float | None = None  # of detections: the scale at which they were found
    corner: tuple[int, int] | None = None  # of a map's tile: where its first pixel is in the map

    @cached_property
    def regions(self) -> Boxes:
        """The boxes, then the ignored regions: the order of `objects`."""
        return Boxes.concatenate([self.boxes, self.ignored])

    @property
    def window(self) -> Floats:
        """Its box in the map that it is a tile of."""
        corner = self.corner or (0, 0)
        return np.array([*corner, *np.add(corner, self.size)], float)

    @property
    def boxed_objects(self) -> tuple[int | str, ...]:
        """The marks that have a box here, not only an ignored region."""
        return self.objects[: len(self.boxes)]


@dataclass(frozen=True, eq=False)
class LabelSet:
    taxonomy: Taxonomy
    images: tuple[LabelledImage, ...]
    places: dict[int | str, tuple[float, float]] = field(default_factory=dict)  # in a survey set: where each mark is
    splits: dict[int | str, str] = field(default_factory=dict)  # and the split that it belongs to
    threshold: float | None = None  # of detections: the score above which they are worth showing
    held_out: HeldOut = ()  # of detections: their detector's
    is_foreign: bool = False  # from another tool's COCO file, whose boxes are of the photos as viewers show them
    thresholds: dict[str, float] = field(default_factory=dict)  # of detections: by class name, in place of `threshold`
    provenance: dict[str, Any] = field(default_factory=dict)  # what made the file; see `core.provenance`
    resolution: float | None = None  # metres a pixel, for the tiles of a map

    def digest(self) -> str:
        """Changes when an image's name or any label does."""
        digest = hashlib.sha256(repr(self.taxonomy).encode())
        for image in self.images:
            digest.update(image.name.encode())
            for boxes in (image.boxes, image.ignored):
                digest.update(boxes.xyxy.tobytes() + boxes.labels.tobytes())
        return digest.hexdigest()
