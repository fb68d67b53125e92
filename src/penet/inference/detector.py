"""The Python interface: load a detector, call it on a photo, get `Boxes`."""

import copy
import math
import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from penet.core.arrays import Ints, Pixels, Size
from penet.core.boxes import Boxes
from penet.core.errors import UserError
from penet.core.images import read_upright, size_of, turned, upright, zoomed
from penet.core.parallel import threaded_map
from penet.core.pixels import array_to_rgb
from penet.core.settings import defaults, validate
from penet.detection.fusion import weighted_box_fusion
from penet.detection.network import Network
from penet.detection.recipe import NetworkName
from penet.detection.search import Search
from penet.detection.stages import Chips, InferenceConfig, detect_objects, propose_chips
from penet.inference import bundle, loading
from penet.inference.settings import DetectorOptions, DetectorSettings

if TYPE_CHECKING:
    from penet.models import CPEN, FPEN

Photo = str | os.PathLike[str] | NDArray[Any]
SMALL_VIEW = 400_000  # network pixels up to which CPEN saves too little time to be worth what it misses
FASTER_CHIPS = 1.1  # times CPEN's own chip score, in the fast preset
ACCURATE_ZOOMS = (1, 1.3)  # of the accurate preset, each of which also sees the photo mirrored
MIRROR = np.array([[-1, 0], [0, 1]])
SHOW_SCORE = 0.3  # for a checkpoint that holds no threshold of its own
HIGHEST_SHOW_SCORE = 0.4  # easy validation photos allow a higher one, which would hide objects in harder ones


class Found(NamedTuple):
    boxes: Boxes
    closer: float  # the photo was seen as if it were so many times as large


class Detector:
    """FPEN, and optionally CPEN. Make one with `load` or `from_modules`."""

    def __init__(self, fpen: Network, cpen: Network | None, options: DetectorOptions) -> None:
        self.fpen = fpen
        self.cpen = cpen
        self.taxonomy = fpen.spec.taxonomy
        self.threshold = min(fpen.threshold or SHOW_SCORE, HIGHEST_SHOW_SCORE)  # above it, detections are worth showing
        chosen = options.chosen()
        chip_score = cpen.threshold if cpen else None
        if chip_score:
            chosen.setdefault("chip_score", chip_score * (FASTER_CHIPS if options.preset == "fast" else 1))
        self.config = InferenceConfig(**chosen)
        # Both networks see a photo as if it were so many times as large. None lets each photo decide.
        self.closer = options.closer or (None if fpen.spec.voting else 1.0)
        self._search = Search(fpen.spec, self.threshold)
        self._zooms = ACCURATE_ZOOMS if options.preset == "accurate" else None
        # Unless its chips were asked for, CPEN is used only where it has proved good enough and saves time.
        asked = options.chip_score is not None or options.most_chips or (cpen and not cpen.spec.fitted)
        self._least_view = 0 if asked else SMALL_VIEW if chip_score else math.inf

    @classmethod
    def load(
        cls,
        fpen: str | os.PathLike[str],
        cpen: str | os.PathLike[str] | None = None,
        many: bool = False,
        **settings: Any,
    ) -> Detector:
        """`fpen` is a checkpoint or a bundle. `settings` are those of `penet predict`, such as `preset="fast"`.

        With `many` it is tuned for `map`, otherwise for one photo at a time.
        """
        values = {**defaults("detector"), "fpen": fpen, "cpen": cpen or None, **settings}
        return cls.from_settings(validate(DetectorSettings, values), many)

    @classmethod
    def from_settings(cls, settings: DetectorSettings, many: bool = False) -> Detector:
        how = settings.runtime, settings.precision, many
        fpen = loading.load(settings.fpen, "fpen", *how)
        is_bundled = bundle.is_bundle(settings.fpen) and "cpen" in bundle.read(settings.fpen)
        path = settings.cpen or (settings.fpen if is_bundled else None)
        return cls(fpen, loading.load(path, "cpen", *how) if path else None, settings)

    @classmethod
    def from_modules(cls, fpen: FPEN, cpen: CPEN | None = None, **settings: Any) -> Detector:
        """From LightningModules, with any head. It runs copies of their weights on torch, and they may train on."""
        from penet.inference.torch_runtime import on_torch

        values = {key: defaults("detector")[key] for key in DetectorOptions.model_fields} | settings
        options = validate(DetectorOptions, values)
        if options.runtime == "openvino":
            raise UserError("runtime=openvino needs a file. Save a checkpoint, and open it with Detector.load.")

        def running(module: FPEN | CPEN, expected: NetworkName) -> Network:
            module.spec.require(expected, f"The module given as {expected}")
            return on_torch(copy.deepcopy(module.network), options.precision, module.threshold)

        return cls(running(fpen, "fpen"), running(cpen, "cpen") if cpen else None, options)

    @property
    def names(self) -> tuple[str, ...]:
        """What `Boxes.labels` index."""
        return self.taxonomy.names

    @property
    def zoom(self) -> float:
        """Network pixels for each photo pixel, before `closer`."""
        return self.fpen.spec.scale.zoom * self.config.detail

    def __call__(self, photo: Photo) -> Boxes:
        """The boxes, best first, in a file's stored pixels, or in an array: grey, RGB or RGBA, of any depth."""
        return self.detect(photo).boxes

    def detect(self, photo: Photo, closer: float | None = None) -> Found:
        """The same boxes, and the `closer` at which they were found. One that is given here is used."""
        size, turn, pixels_at = self._opened(photo)

        def look(closer: float, zooms: tuple[float, ...] | None = None) -> Boxes:
            enlarged = zoomed(size, closer)
            return self._look(pixels_at(closer), enlarged, zooms).scaled(np.divide(size, enlarged))

        if closer := closer or self.closer:
            boxes = look(closer, self._zooms)
        else:
            closer, boxes = self._search.of_photo(look, size)
            boxes = look(closer, self._zooms) if self._zooms else boxes
        return Found(boxes.turned(turn.T, size), closer)

    def closer_for(self, parts: Sequence[Pixels]) -> float:
        """The one `closer` that suits these parts of a map."""

        def look(closer: float) -> Boxes:
            found = threaded_map(lambda part: self.detect(part, closer).boxes, parts, self.threads)
            return Boxes.concatenate(list(found))

        return self.closer or self._search.of_map(look)

    def chips(self, pixels: Pixels) -> Boxes:
        """The windows of an RGB array in which FPEN would look. Where CPEN is not used, the whole of it."""
        size = zoomed(size_of(pixels), self.closer or self.detect(pixels).closer)
        chips = self._propose(pixels, size)
        windows = np.array([[0.0, 0, *size]]) if chips is None else chips.windows(size, self.zoom)
        return Boxes.of(windows).scaled(np.divide(size_of(pixels), size))

    def map(self, photos: Iterable[Photo]) -> Iterator[Boxes]:
        """Each photo's boxes, in order. Decoding, the networks and fusion overlap."""
        return threaded_map(self, photos, self.threads)

    @property
    def threads(self) -> int:
        return self.fpen.streams + 1

    def _opened(self, photo: Photo) -> tuple[Size, Ints, Callable[[float], Pixels]]:
        """Its upright size, the turn that leads there, and its pixels with enough detail for a `closer`."""
        if isinstance(photo, np.ndarray):
            if photo.ndim not in (2, 3) or not photo.size or np.atleast_3d(photo).shape[2] > 4:
                raise UserError(f"An image has the shape (height, width) or (height, width, bands), not {photo.shape}.")
            pixels = array_to_rgb(photo)
            return size_of(pixels), np.eye(2, dtype=int), lambda _: pixels
        size, turn = upright(path := Path(photo))
        closest = max(self.zoom * max(self._zooms or [1]), self.cpen.spec.zoom if self.cpen else 0)
        decoded: list[Pixels] = []

        def pixels_at(closer: float) -> Pixels:
            wanted = zoomed(size, min(1, closest * closer))
            if not decoded or size_of(decoded[-1])[0] < wanted[0]:
                decoded.append(read_upright(path, wanted))
            return decoded[-1]

        return size, turn, pixels_at

    def _look(self, pixels: Pixels, size: Size, zooms: tuple[float, ...] | None) -> Boxes:
        if not zooms:
            return detect_objects(self.fpen, pixels, size, self.config, self._propose(pixels, size))
        found = []
        for turn in (np.eye(2, dtype=int), MIRROR):
            view = turned(pixels, turn)
            chips = self._propose(view, size)
            for zoom in zooms:
                config = replace(self.config, detail=self.config.detail * zoom)
                found.append(detect_objects(self.fpen, view, size, config, chips).turned(turn, size))
        merged = weighted_box_fusion(found)
        return merged[merged.confidence >= self.config.min_score][: self.fpen.spec.most_objects]

    def _propose(self, pixels: Pixels, size: Size) -> Chips | None:
        pays = size[0] * size[1] * self.fpen.spec.zoom**2 > self._least_view
        return propose_chips(self.cpen, pixels, size, self.config) if self.cpen and pays else None
