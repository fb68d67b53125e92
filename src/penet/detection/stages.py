"""PENet's two stages on one photo. Validation and prediction both run this."""

from dataclasses import dataclass, replace
from typing import Literal

import numpy as np

from penet.core.arrays import Floats, Ints, Mask, Pixels, Size
from penet.core.boxes import OUTWARD, Boxes, areas, centres, grown, sides
from penet.core.images import resize, size_of, zoomed
from penet.core.pixels import PADDING
from penet.detection.chips import CONTEXT, LARGE, grid, recentre, refine_positions
from penet.detection.fusion import fuse, fuse_pyramid, inside_any, interiors, join_halves
from penet.detection.network import Network
from penet.detection.packing import enclose, pack
from penet.detection.scale import Scale, box_sizes
from penet.detection.spec import CLOSE, FAR, Spec

WINDOW = 2048  # network pixels a side; a larger view is cut into windows
BATCH_PIXELS = 2_500_000
CHIP_SCORE = {True: 0.3, False: 0.15}  # for fitted chips, and for those of fixed size
FAR_SCORE = 0.5  # times that, for a large object's chip: CPEN is less sure of those, and they cost a quarter as much
MOST_PACKED = 0.85  # the share of a view beyond which one pass over all of it is cheaper than its windows
CUT_MARGIN = 3  # network pixels: a box this near a window's edge counts as cut by it
LEVELS = 3  # looks at the photo, each at half the zoom of the last; more if the overview is further still
SUITED = 0.6  # of a training crop: the size of object that the first two looks find equally well
SECOND_SIZE = 0.7  # of that, and a score: from these, an object in a chip gets the second look
SECOND_SCORE = 0.2


@dataclass(frozen=True)
class InferenceConfig:
    """The settings of the two stages. These values are validation's; conf/detector.yaml says what they mean."""

    min_score: float = 0.05
    chip_score: float | None = None
    chip_overlap: float = 0.8
    most_chips: int | None = None
    detail: float = 1.0  # a factor on the zoom of FPEN's close look alone, which trades accuracy for time


@dataclass(frozen=True, eq=False)
class Chips:
    """Where FPEN should look, in photo pixels, best first."""

    close: Floats  # at its zoom
    far: Floats | None = None  # in the overview. None for chips of fixed size, which go with the whole overview

    def windows(self, size: Size, zoom: float) -> Floats:
        """All that FPEN then sees, in photo pixels."""
        if self.far is None:
            return self.close
        windows = enclose(np.vstack([self.close, self.far]) * zoom, zoomed(size, zoom)) / zoom
        return np.asarray(np.clip(windows, 0, size * 2))


def propose_chips(cpen: Network, pixels: Pixels, size: Size, config: InferenceConfig) -> Chips:
    """CPEN and position refinement. `pixels` may be a reduced copy of a photo of `size`."""
    least = CHIP_SCORE[cpen.spec.fitted] if config.chip_score is None else config.chip_score
    return choose_chips(cpen.spec, find_clusters(cpen, pixels, size, least), size, replace(config, chip_score=least))


def find_clusters(cpen: Network, pixels: Pixels, size: Size, chip_score: float) -> Boxes:
    """What CPEN finds, best first, for `choose_chips` at this score or any higher one."""
    view = resize(pixels, zoomed(size, cpen.spec.scale.overview))
    windows = grid(size_of(view), WINDOW, cpen.spec.scale.chip)
    found, _ = _in_batches(cpen, view, windows, chip_score * FAR_SCORE if cpen.spec.fitted else chip_score)
    return found.best_first().scaled(np.divide(size, size_of(view)))


def choose_chips(spec: Spec, found: Boxes, size: Size, config: InferenceConfig) -> Chips:
    assert config.chip_score is not None
    most = config.most_chips or spec.most_chips
    found = found[found.confidence > config.chip_score * np.where(found.labels == FAR, FAR_SCORE, 1)]
    if not spec.fitted:
        chips = recentre(centres(found.xyxy), spec.scale.chip / spec.scale.zoom, size)
        return Chips(chips[refine_positions(chips, config.chip_overlap, most)])
    if most:  # otherwise overlaps cost nothing, as chips are merged into windows
        found = found[refine_positions(found.xyxy, config.chip_overlap, most)]
    chips = grown(found.xyxy, 0.08 * sides(found.xyxy).mean(1, keepdims=True))
    return Chips(chips[found.labels == CLOSE], chips[found.labels == FAR])


def detect_objects(
    fpen: Network, pixels: Pixels, size: Size, config: InferenceConfig, chips: Chips | None = None
) -> Boxes:
    """FPEN in the chips, or everywhere if there is no CPEN, fused with FPEN on reduced copies. Best first."""
    scale = fpen.spec.scale
    zoom = scale.zoom * config.detail
    view = resize(pixels, zoomed(size, zoom))
    to_view = np.divide(size_of(view), size)
    far = None if chips is None else chips.far
    fixed = chips is not None and far is None
    is_pyramid = fpen.spec.voting and not fixed  # otherwise it is the paper's one overview
    close = _Look.at(view, None if chips is None else chips.close * np.tile(to_view, 2), fixed, scale.chip)
    (fine,) = _found_in(fpen, [close], config.min_score)
    suited = SUITED * scale.crop
    if far is not None and is_pyramid:  # the larger objects in the chips are worth a second look too
        larger = fine.xyxy[(box_sizes(fine.xyxy) > suited * SECOND_SIZE) & (fine.confidence > SECOND_SCORE)]
        far = np.vstack([far, grown(larger, 2 * CONTEXT) / np.tile(to_view, 2)])
    looks = [close]
    for level in _further(scale, zoom, size) if is_pyramid else [scale.overview] * (scale.overview < zoom):
        reduced = resize(looks[-1].view, zoomed(size, level))
        wanted = None if far is None or len(looks) > 1 else far * level
        looks.append(_Look.at(reduced, wanted, False, scale.chip))
    gains = [np.divide(size_of(view), size_of(look.view)) for look in looks]
    found = [fine, *_found_in(fpen, looks[1:], config.min_score)]
    found = [boxes.scaled(gain) for boxes, gain in zip(found, gains, strict=True)]
    if is_pyramid:
        fused = fuse_pyramid(found, [look.seen * np.tile(g, 2) for look, g in zip(looks, gains, strict=True)], suited)
        fused = fused[fused.confidence >= config.min_score]
    else:
        fused = fuse(fine, Boxes.concatenate(found[1:]), close.seen, LARGE)
    return fused[: fpen.spec.most_objects].scaled(1 / to_view).clipped(size)


def _found_in(fpen: Network, looks: list[_Look], min_score: float) -> list[Boxes]:
    """Each look's boxes that no window cuts, in its own pixels."""
    packed = iter(_on_canvases(fpen, [look for look in looks if look.kind == "packed"], min_score))
    found = []
    for look in looks:
        most = fpen.spec.most_in_chip if look.kind == "fixed" else None
        raw = next(packed) if look.kind == "packed" else _in_batches(fpen, look.view, look.windows, min_score, most)
        found.append(look.whole(*raw))
    return found


def _further(scale: Scale, zoom: float, size: Size) -> list[float]:
    """The zooms after the first. None is needed once the whole photo is an object that the last would suit."""
    zooms = [zoom]
    while (len(zooms) < LEVELS or zooms[-1] > 1.5 * scale.overview) and max(size) * zooms[-1] > 1.5 * scale.crop:
        zooms.append(zooms[-1] / 2)
    return zooms[1:]


@dataclass(frozen=True, eq=False)
class _Look:
    """The windows in which FPEN sees the photo at one zoom."""

    view: Pixels
    windows: Floats
    kind: Literal["fixed", "packed", "everywhere"]

    @classmethod
    def at(cls, view: Pixels, chips: Floats | None, fixed: bool, side: int) -> _Look:
        size = size_of(view)
        if chips is not None and fixed:
            corners = recentre(centres(chips), side, size)[:, :2].round()
            return cls(view, np.hstack([corners, corners + np.minimum(side, size)]), "fixed")
        if chips is not None and areas(windows := enclose(chips, size)).sum() < MOST_PACKED * size[0] * size[1]:
            return cls(view, windows, "packed")
        return cls(view, grid(size, WINDOW, min(side, WINDOW // 2)), "everywhere")

    @property
    def seen(self) -> Floats:
        """Where no box is dropped as cut."""
        return interiors(self.windows, size_of(self.view), 3 * CUT_MARGIN)

    def whole(self, found: Boxes, owners: Ints) -> Boxes:
        """Of boxes and the windows that they came from, those that are not cut."""
        size = size_of(self.view)
        cuts: Mask = found.xyxy * OUTWARD > interiors(self.windows, size, CUT_MARGIN)[owners] * OUTWARD
        is_cut = np.asarray(cuts.any(1))
        boxes = found[~is_cut]
        if self.kind == "fixed":
            joined = join_halves(found[is_cut], cuts[is_cut])
            boxes = Boxes.concatenate([boxes, joined[~inside_any(joined.xyxy, self.seen)]])
        boxes = boxes.clipped(size)
        return boxes[areas(boxes.xyxy) > 0]


def _in_batches(
    network: Network, view: Pixels, windows: Floats, min_score: float, most: int | None = None
) -> tuple[Boxes, Ints]:
    """Run equal windows. Returns boxes in the view's pixels, and the window that each came from."""
    found: list[Boxes] = []
    step = max(1, int(BATCH_PIXELS // areas(windows).max(initial=1)))
    for start in range(0, len(windows), step):
        batch = windows[start : start + step].astype(int)
        results = network.find(np.stack([view[y1:y2, x1:x2] for x1, y1, x2, y2 in batch]), min_score)
        found += [boxes[:most].shifted(window[:2]) for boxes, window in zip(results, batch, strict=True)]
    return Boxes.concatenate(found), np.repeat(np.arange(len(found)), [len(boxes) for boxes in found])


def _on_canvases(network: Network, looks: list[_Look], min_score: float) -> list[tuple[Boxes, Ints]]:
    """The same for each look's windows of any sizes. All share the canvases."""
    windows = np.vstack([np.zeros((0, 4)), *(look.windows for look in looks)])
    sources = np.repeat(np.arange(len(looks)), [len(look.windows) for look in looks])
    found = [Boxes.empty()]
    members = [np.zeros(0, int)]
    for canvas in pack(windows):
        pixels = np.full((canvas.size[1], canvas.size[0], 3), PADDING, np.uint8)
        own = windows[canvas.members]
        for source, (x1, y1, x2, y2, x, y) in zip(
            sources[canvas.members], np.hstack([own, canvas.corners]).astype(int), strict=True
        ):
            part = looks[source].view[max(y1, 0) : y2, max(x1, 0) : x2]
            pixels[y - min(y1, 0) :, x - min(x1, 0) :][: part.shape[0], : part.shape[1]] = part
        (boxes,) = network.find(pixels[None], min_score)
        places = centres(boxes.xyxy)[:, None] - canvas.corners
        which, member = np.nonzero(((places >= 0) & (places < sides(own))).all(2))
        found.append(replace(boxes[which], xyxy=boxes.xyxy[which] + np.tile(own[:, :2] - canvas.corners, 2)[member]))
        members.append(canvas.members[member])
    boxes = Boxes.concatenate(found)
    owners = np.concatenate(members)
    mine = [sources[owners] == index for index in range(len(looks))]
    return [(boxes[own], owners[own] - sources.searchsorted(index)) for index, own in enumerate(mine)]
