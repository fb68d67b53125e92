"""The Python interface: load a detector, call it on a photo, get `Boxes`."""

import math
import os
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from penet import config
from penet.core.arrays import Pixels, Size
from penet.core.boxes import Boxes
from penet.core.errors import UserError
from penet.core.images import as_rgb, read_upright, size_of, upright, zoomed
from penet.core.parallel import threaded_map
from penet.detection.network import Network
from penet.detection.stages import Chips, Tuning, detect_objects, propose_chips
from penet.inference import bundle, runtimes
from penet.inference.settings import DetectorSettings

Photo = str | os.PathLike[str] | NDArray[Any]
SMALL_VIEW = 400_000  # network pixels up to which CPEN saves too little time to be worth what it misses
FASTER_CHIPS = 1.1  # times CPEN's own chip score, in the fast preset
SHOW_SCORE = 0.3  # for a checkpoint that holds no threshold of its own
HIGHEST_SHOW_SCORE = 0.4  # easy validation photos allow a higher one, which would hide objects in harder ones


class Detector:
    """FPEN, and optionally CPEN. With `many` it is tuned for `map`, otherwise for one photo at a time."""

    def __init__(self, settings: DetectorSettings, many: bool = False) -> None:
        chosen, cpen = settings.chosen(), settings.cpen
        how = settings.runtime, chosen.pop("precision"), many
        self.fpen, threshold = runtimes.load(settings.fpen, "fpen", *how)
        if cpen is None and bundle.is_bundle(settings.fpen) and "cpen" in bundle.read(settings.fpen):
            cpen = settings.fpen
        guide, chip_score = runtimes.load(cpen, "cpen", *how) if cpen else (None, None)
        self.cpen: Network | None = guide
        if chip_score:
            chosen.setdefault("chip_score", chip_score * (FASTER_CHIPS if settings.preset == "fast" else 1))
        self.tuning, self.taxonomy = Tuning(**chosen), self.fpen.spec.taxonomy
        # Unless its chips were asked for, CPEN is used only where it has proved good enough and saves time.
        asked = settings.chip_score is not None or settings.most_chips or (self.cpen and not self.cpen.spec.fitted)
        self._least_view = 0 if asked else SMALL_VIEW if chip_score else math.inf
        self.threshold = min(threshold or SHOW_SCORE, HIGHEST_SHOW_SCORE)  # above it, detections are worth showing

    @classmethod
    def load(
        cls,
        fpen: str | os.PathLike[str],
        cpen: str | os.PathLike[str] | None = None,
        many: bool = False,
        **settings: Any,
    ) -> Detector:
        """`fpen` is a checkpoint or a bundle. `settings` are those of `penet predict`, such as `preset="fast"`."""
        return cls(config.load(DetectorSettings, "detector", fpen=fpen, cpen=cpen, **settings), many)

    @property
    def names(self) -> tuple[str, ...]:
        """What `Boxes.labels` index."""
        return self.taxonomy.names

    @property
    def zoom(self) -> float:
        return self.fpen.spec.scale.zoom * self.tuning.closer

    def __call__(self, photo: Photo) -> Boxes:
        """The boxes, best first, in a file's stored pixels, or in an array: grey, RGB or RGBA, of any depth."""
        if isinstance(photo, np.ndarray):
            if photo.ndim not in (2, 3) or not photo.size or np.atleast_3d(photo).shape[2] > 4:
                raise UserError(f"An image has the shape (height, width) or (height, width, bands), not {photo.shape}.")
            return self._detect(pixels := as_rgb(photo), size_of(pixels))
        size, turn = upright(path := Path(photo))
        closest = max(self.zoom, self.cpen.spec.zoom if self.cpen else 0)
        return self._detect(read_upright(path, zoomed(size, closest)), size).turned(turn.T, size)

    def chips(self, pixels: Pixels) -> Boxes:
        """The windows of an RGB array in which FPEN would look. Where CPEN is not used, the whole of it."""
        chips = self._propose(pixels, size := size_of(pixels))
        return Boxes.of(np.array([[0.0, 0, *size]]) if chips is None else chips.windows(size, self.zoom))

    def map(self, photos: Iterable[Photo]) -> Iterator[Boxes]:
        """Each photo's boxes, in order. Decoding, the networks and fusion overlap."""
        return threaded_map(self, photos, self.threads)

    @property
    def threads(self) -> int:
        return runtimes.streams() + 1

    def _detect(self, pixels: Pixels, size: Size) -> Boxes:
        return detect_objects(self.fpen, pixels, size, self.tuning, self._propose(pixels, size))

    def _propose(self, pixels: Pixels, size: Size) -> Chips | None:
        pays = size[0] * size[1] * self.fpen.spec.zoom**2 > self._least_view
        return propose_chips(self.cpen, pixels, size, self.tuning) if self.cpen and pays else None
