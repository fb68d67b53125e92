"""Cutting a map into labelled tiles. What is outside the area of interest is painted grey, as no data is."""

from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import shapely
from PIL import Image
from rasterio import Affine
from rasterio.features import geometry_mask

from penet.core.arrays import Mask, Pixels
from penet.core.boxes import areas, centres
from penet.core.errors import some
from penet.core.labelled import LabelledImage, LabelSet
from penet.core.parallel import threaded_map, workers
from penet.core.pixels import PADDING
from penet.core.rasters import open_raster
from penet.core.terminal import track
from penet.survey.labelling.views import View, label_photo
from penet.survey.orthomosaic.division import PARTS
from penet.survey.orthomosaic.marks import is_blank, share_of
from penet.survey.orthomosaic.plan import NO_PART, Plan, tally
from penet.survey.orthomosaic.windows import are_whole

LEAST_GROUND = 0.01  # of a tile's pixels, for one with no objects to be worth keeping
IN_FLIGHT = 40_000_000  # pixels of the tiles that wait for threads


@dataclass(frozen=True, eq=False)
class MapLabelling:
    plan: Plan
    labels: LabelSet

    def summary(self) -> str:
        plan = self.plan
        marks = plan.marks
        tiles = Counter(image.split for image in self.labels.images)
        parts = [f"{name} {(plan.parts == n).sum()} in {tiles[name]}" for n, name in enumerate(PARTS) if tiles[name]]
        share = plan.area.area / np.prod(marks.grid.size, dtype=float)
        lines = [
            f"{marks.usable.sum()} of {len(marks.features)} objects are labelled in {tiles.total()} tiles "
            f"({', '.join(parts)}), at {marks.grid.resolution:.3g} m a pixel.",
            f"The area of interest is {100 * share:.2g}% of the map. Nothing outside it is taught; area= sets another."
            if share < 0.995
            else "All of the map is taught, so every object on it must be marked.",
        ]
        if not marks.usable.all():
            lines.append(f"With no label: {tally(marks.reasons)}.")
        windows = np.array([image.window for image in self.labels.images])
        if cut := (~are_whole(marks.pixels[marks.usable], windows)).sum():
            lines.append(f"{cut} objects overlap others across a line of the split, and are whole in no tile.")
        if untaught := sorted(set(marks.boxes.labels[marks.usable]) - set(marks.boxes.labels[plan.parts == 0])):
            lines.append(
                f"Train has no {some([marks.taxonomy.names[k] for k in untaught])}. Mark some in other places."
            )
        if "val" not in tiles:
            lines.append("The marks are too few to hold any out for validation, which training needs.")
        return "\n".join(lines + marks.notes)


def label_map(plan: Plan, folder: Path) -> MapLabelling:
    """Write the tiles into `folder`."""
    marks = plan.marks
    tree = shapely.STRtree(shapely.box(*marks.boxes.xyxy.T))

    def labelled(tile: LabelledImage, pixels: Pixels, present: Mask) -> LabelledImage | None:
        shown = present & _inside(plan, tile)
        views = _views(plan, tile, np.sort(tree.query(shapely.box(*tile.window))).tolist(), shown)
        image = label_photo(tile.id, tile.name, folder, tile.size, views)
        if not len(image.boxes) and (shown.sum() < LEAST_GROUND * plan.side**2 or is_blank(pixels[shown])):
            return None
        save(tile, pixels if shown.all() else np.where(shown[..., None], pixels, np.uint8(PADDING)))
        return replace(image, split=tile.split, corner=tile.corner)

    folder.mkdir(parents=True)
    tiles = plan.tiles(folder)
    threads = max(1, min(workers(), IN_FLIGHT // plan.side**2 // 2))
    done = threaded_map(lambda task: labelled(*task), read_tiles(plan.path, tiles), threads)
    kept = filter(None, track(done, "Cutting tiles", len(tiles)))
    images = tuple(replace(image, id=number) for number, image in enumerate(kept, 1))
    ids = [feature.id for feature in marks.features]
    middles = shapely.get_coordinates(marks.grid.to_map(shapely.points(centres(marks.boxes.xyxy))))
    places = {id_: (x, y) for id_, (x, y) in zip(ids, (middles * marks.grid.frame.scales[:2]).tolist(), strict=True)}
    splits = {id_: PARTS[part] for id_, part in zip(ids, plan.parts, strict=True) if part != NO_PART}
    return MapLabelling(plan, LabelSet(marks.taxonomy, images, places, splits, resolution=marks.grid.resolution))


def read_tiles(path: Path, tiles: Iterable[LabelledImage]) -> Iterator[tuple[LabelledImage, Pixels, Mask]]:
    with open_raster(path) as raster:
        for tile in tiles:
            yield tile, *raster.read(tile.window.astype(int).tolist())


def save(tile: LabelledImage, pixels: Pixels) -> None:
    Image.fromarray(pixels).save(tile.path, quality=95)


def _inside(plan: Plan, tile: LabelledImage) -> Mask:
    own = shapely.clip_by_rect(plan.area, *tile.window)
    return np.asarray(geometry_mask([own], tile.size[::-1], Affine.translation(*tile.window[:2]), invert=True))


def _views(plan: Plan, tile: LabelledImage, nearby: list[int], shown: Mask) -> list[View]:
    """A mark that is not of this tile's part, or gets no label, is no more than an ignored region."""
    whole = plan.marks.boxes[np.array(nearby, int)]
    boxes = whole.shifted(-tile.window[:2]).clipped(tile.size)
    views = []
    for index, label, xyxy, size in zip(nearby, boxes.labels.tolist(), boxes.xyxy, areas(whole.xyxy), strict=True):
        if areas(xyxy) >= 1 and (visible := share_of(shown, xyxy)):
            is_own = plan.parts[index] == PARTS.index(str(tile.split))
            shares = float(areas(xyxy) / size), visible if is_own else 0
            views.append(View(plan.marks.features[index].id, label, xyxy, *shares, is_guess=not is_own))
    return views
