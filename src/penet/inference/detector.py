"""The Python interface: load a detector, call it on a photo, get `Detections`."""

import copy
import math
import os
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from penet.core.arrays import Pixels, Size
from penet.core.boxes import Boxes
from penet.core.errors import UserError
from penet.core.images import size_of, turned, zoomed
from penet.core.parallel import threaded_map
from penet.core.settings import defaults, validate
from penet.detection.fusion import weighted_box_fusion
from penet.detection.network import Network
from penet.detection.recipe import NetworkName
from penet.detection.search import Search
from penet.detection.stages import Chips, InferenceConfig, detect_objects, propose_chips
from penet.detection.thresholds import general_threshold, least_scores, of_classes, overridden
from penet.inference import bundle, loading
from penet.inference.detections import Detections
from penet.inference.photos import Photo, opened
from penet.inference.settings import DetectorOptions, DetectorSettings

if TYPE_CHECKING:
    from penet.models import CPEN, FPEN

__all__ = ["Detector", "Found", "Photo"]
AT_LOADING = ("fpen", "cpen", "precision", "runtime")  # the settings that a loaded detector cannot change
SMALL_VIEW = 400_000  # network pixels up to which CPEN saves too little time to be worth what it misses
FASTER_CHIPS = 1.1  # times CPEN's own chip score, in the fast preset
ACCURATE_ZOOMS = (1, 1.3)  # of the accurate preset, each of which also sees the photo mirrored
MIRROR = np.array([[-1, 0], [0, 1]])


class Found(NamedTuple):
    boxes: Boxes
    closer: float  # the photo was seen as if it were so many times as large


class Detector:
    """FPEN, and optionally CPEN. Make one with `load` or `from_modules`."""

    def __init__(self, fpen: Network, cpen: Network | None, options: DetectorOptions) -> None:
        self.fpen = fpen
        self.cpen = cpen
        self.taxonomy = fpen.spec.taxonomy
        self.options = options
        general = general_threshold(fpen.threshold)
        # From these scores, detections are counted and shown: by class name, and one for all classes alike.
        self.thresholds, self.threshold = overridden(self.taxonomy, fpen.thresholds, general, options.show_score)
        self.least = least_scores(self.names, self.thresholds, self.threshold)  # the same by label
        self.wanted = np.full(len(self.names), options.classes is None)
        self.wanted[self.taxonomy.labels_of(options.classes or (), "classes")] = True
        chosen = options.chosen()
        chip_score = cpen.threshold if cpen else None
        if chip_score:
            chosen.setdefault("chip_score", chip_score * (FASTER_CHIPS if options.preset == "fast" else 1))
        self.config = InferenceConfig(**chosen)
        self.chosen_closer = options.closer
        # Both networks see a photo as if it were so many times as large. None lets each photo decide.
        self.closer = options.closer or (None if fpen.spec.voting else 1.0)
        self._search = Search(fpen.spec, general)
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
            network = on_torch(copy.deepcopy(module.network), options.precision, module.threshold)
            return replace(network, thresholds=dict(module.thresholds))

        return cls(running(fpen, "fpen"), running(cpen, "cpen") if cpen else None, options)

    def changed(self, **settings: Any) -> Detector:
        """A detector with other settings, which shares this one's networks."""
        if not settings:
            return self
        if fixed := [key for key in settings if key in AT_LOADING]:
            raise UserError(f"{fixed[0]} cannot change once the networks are loaded. Give it to Detector.load.")
        values = {key: getattr(self.options, key) for key in DetectorOptions.model_fields} | settings
        return type(self)(self.fpen, self.cpen, validate(DetectorOptions, values))

    @property
    def names(self) -> tuple[str, ...]:
        """What `Boxes.labels` index."""
        return self.taxonomy.names

    @property
    def zoom(self) -> float:
        """Network pixels for each photo pixel, before `closer`."""
        return self.fpen.spec.scale.zoom * self.config.detail

    def __call__(self, photo: Photo, **settings: Any) -> Detections:
        """The boxes, best first, in the stored pixels of a file, a PIL image or an array: grey, RGB or RGBA.

        `settings` are those of `load`, and hold for this call.
        """
        own = self.changed(**settings)
        return own._named(own.detect(photo).boxes, photo)

    def _named(self, boxes: Boxes, photo: Photo) -> Detections:
        return Detections(boxes.xyxy, boxes.labels, boxes.scores, names=self.names, least=self.least, photo=photo)

    def detect(self, photo: Photo, closer: float | None = None) -> Found:
        """The same boxes, and the `closer` at which they were found. One that is given here is used."""
        size, turn, pixels_at = opened(photo)
        closest = max(self.zoom * max(self._zooms or [1]), self.cpen.spec.zoom if self.cpen else 0)

        def look(closer: float, zooms: tuple[float, ...] | None = None) -> Boxes:
            enlarged = zoomed(size, closer)
            return self._look(pixels_at(closest * closer), enlarged, zooms).scaled(np.divide(size, enlarged))

        if closer := closer or self.closer:
            boxes = look(closer, self._zooms)
        else:
            closer, boxes = self._search.of_photo(look, size)
            boxes = look(closer, self._zooms) if self._zooms else boxes
        return Found(of_classes(boxes, self.wanted, self.least).turned(turn.T, size), closer)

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

    def map(self, photos: Iterable[Photo], **settings: Any) -> Iterator[Detections]:
        """Each photo's boxes, in order. Decoding, the networks and fusion overlap."""
        if isinstance(photos, str | os.PathLike):
            raise UserError("detector.map() takes a list of photos, as in sorted(Path(folder).glob('*.jpg')).")
        return threaded_map(self.changed(**settings), photos, self.threads)

    @property
    def threads(self) -> int:
        return self.fpen.streams + 1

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
