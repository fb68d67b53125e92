"""What a `Detector` gives for one photo: boxes that know their classes, their thresholds and their photo."""

import io
import os
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from penet.core.arrays import Floats
from penet.core.boxes import Box, Boxes
from penet.core.errors import UserError
from penet.core.images import limited, read_upright, resize, size_of, turned, upright
from penet.detection.thresholds import is_sure
from penet.inference.photos import Photo, in_memory
from penet.reports.drawing import annotated

if TYPE_CHECKING:
    import pandas
    import supervision

NOTEBOOK_SIDE = 1280  # pixels


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Detections(Boxes):
    """Every box from `min_score` up, best first. Most are weak: `sure` leaves those that `penet predict` counts."""

    names: tuple[str, ...]
    least: Floats  # each label's threshold
    photo: Photo

    def box(self, index: int) -> Box:
        return super().box(index)._replace(name=self.names[self.labels[index]])

    def sure(self) -> Self:
        """Those that reach their class's threshold, with one class for each object."""
        return self[is_sure(self, self.least)]

    def counts(self) -> dict[str, int]:
        """The number of sure objects of each class that has any."""
        labels, counts = np.unique(self.sure().labels, return_counts=True)
        return {self.names[label]: int(count) for label, count in zip(labels, counts, strict=True)}

    def draw(self, weak: bool = False, longest: int | None = None) -> Image.Image:
        """The upright photo, reduced to `longest` pixels, with the sure boxes; or with `weak`, all."""
        boxes = self if weak else self.sure()
        if isinstance(self.photo, str | os.PathLike):
            size, turn = upright(path := Path(self.photo).expanduser())
            pixels = read_upright(path, limited(size, longest or max(size)))
        else:
            stored, turn = in_memory(self.photo)
            size = size_of(pixels := turned(stored, turn))
        view = limited(size, longest or max(size))
        boxes = boxes.turned(turn, size if turn[0, 0] else size[::-1]).scaled(np.divide(view, size))
        return annotated(resize(pixels, view), boxes, self.names)

    def to_pandas(self) -> pandas.DataFrame:
        """A row for each box, with the columns of detections.csv, and whether it is `sure`."""
        import pandas

        edges = dict(zip(("left", "top", "right", "bottom"), self.xyxy.T, strict=True))
        sure = is_sure(self, self.least)
        return pandas.DataFrame({"class": self._class_names, "score": self.confidence, **edges, "sure": sure})

    def to_supervision(self) -> supervision.Detections:
        """Every box, with its class's name where supervision's annotators look for it."""
        try:
            import supervision
        except ModuleNotFoundError as error:
            raise UserError(f"to_supervision() needs {error.name}. Install it: pip install supervision") from error
        return supervision.Detections(
            xyxy=self.xyxy.astype(np.float32),
            confidence=self.confidence.astype(np.float32),
            class_id=self.labels.astype(int),
            data={"class_name": self._class_names},
        )

    @property
    def _class_names(self) -> NDArray[Any]:
        return np.asarray(self.names)[self.labels]

    def __repr__(self) -> str:
        counts = ", ".join(f"{count} {name}" for name, count in self.counts().items())
        return f"<Detections: {len(self)} boxes; sure: {counts or 'none'}>"

    def _repr_png_(self) -> bytes:
        """How a notebook shows it."""
        content = io.BytesIO()
        self.draw(longest=NOTEBOOK_SIDE).save(content, "PNG")
        return content.getvalue()
