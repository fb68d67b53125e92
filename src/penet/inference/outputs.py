"""The files of `penet predict`, besides detections.json, the counts and those that only maps have."""

from collections import Counter
from collections.abc import Callable, Collection
from dataclasses import replace
from pathlib import Path, PurePosixPath
from typing import TYPE_CHECKING, Any

import cv2
import numpy as np

from penet.core.arrays import Floats
from penet.core.boxes import Boxes, centres
from penet.core.files import below, write_text
from penet.core.images import limited, read_upright, upright
from penet.core.labelled import LabelledImage, LabelSet
from penet.core.parallel import threaded_map, workers
from penet.core.taxonomy import Taxonomy
from penet.detection.fusion import one_class_each
from penet.detection.thresholds import is_sure
from penet.formats import yolo
from penet.formats.submissions import write_submission
from penet.formats.tables import to_csv
from penet.inference.sources.base import Source, Still
from penet.inference.sources.video import Video
from penet.reports.drawing import annotated

if TYPE_CHECKING:
    from penet.inference.map_outputs import MapOutputs
    from penet.inference.sources.mosaic import Mosaic

MOSAIC_PICTURE = 6000  # pixels on the long side
Results = dict[Source, list[LabelledImage]]


def is_map(source: Source) -> bool:
    return getattr(source, "transform", None) is not None


def selected(results: Results, choose: Callable[[Boxes], Boxes]) -> Results:
    return {source: [replace(i, boxes=choose(i.boxes)) for i in images] for source, images in results.items()}


def worth_showing(results: Results, least: Floats) -> Results:
    """For people: each object once, with one class, from that class's score in `least` up."""
    shown = selected(results, lambda boxes: boxes[is_sure(boxes, least)].best_first())
    if len(maps := maps_in(shown)) > 1:
        from penet.inference.tiles import once_each

        shown |= {source: [replace(shown[source][0], boxes=boxes)] for source, boxes in once_each(maps).items()}
    return shown


def maps_in(results: Results) -> dict[Mosaic, Boxes]:
    return {source: images[0].boxes for source, images in results.items() if is_map(source)}  # type: ignore[misc]


def write_formats(formats: Collection[str], results: Results, shown: Results, taxonomy: Taxonomy, folder: Path) -> None:
    """Submissions hold all `results`. The other formats are for people."""
    every = [image for images in results.values() for image in images]
    if "visdrone" in formats:
        write_submission("visdrone", LabelSet(taxonomy, tuple(every)), folder / "visdrone")
    if "uavdt" in formats:
        single = tuple(replace(image, boxes=one_class_each(image.boxes)) for image in every)
        write_submission("uavdt", LabelSet(taxonomy, single), folder / "uavdt")
    if "yolo" in formats:
        _yolo(shown, taxonomy, folder / "yolo")
    if "pictures" in formats:
        paths = _own_paths([source.name for source in shown], folder / "pictures", "")
        list(threaded_map(lambda s: _picture(s, shown[s], taxonomy, paths[s.name]), shown, workers()))


def _own_paths(names: list[str], folder: Path, suffix: str) -> dict[str, Path]:
    """Photos that differ only in their extension keep it."""
    stems = Counter(str(PurePosixPath(name).with_suffix("")).casefold() for name in names)
    paths = {}
    for name in names:
        repeated = stems[str(PurePosixPath(name).with_suffix("")).casefold()] > 1
        paths[name] = below(folder, f"{name}.x" if repeated else name, suffix)
        paths[name].parent.mkdir(parents=True, exist_ok=True)
    return paths


def _upright(source: Source, image: LabelledImage) -> LabelledImage:
    if not isinstance(source, Still):
        return image
    size, turn = upright(image.path)
    return replace(image, size=size, boxes=image.boxes.turned(turn, image.size))


def _yolo(shown: Results, taxonomy: Taxonomy, folder: Path) -> None:
    images = [_upright(source, image) for source, images in shown.items() for image in images]  # as its readers expect
    paths = _own_paths([image.name for image in images], folder / "labels", ".txt")
    for image in images:
        paths[image.name].write_text(yolo.to_text(image), encoding="utf-8")
    (folder / "classes.txt").write_text("".join(f"{name}\n" for name in taxonomy.names), encoding="utf-8")


def write_csv(shown: Results, taxonomy: Taxonomy, maps: MapOutputs | None, path: Path) -> None:
    """A map's objects also have their middle, and their zone."""
    columns = ["image", "class", "score", "left", "top", "right", "bottom"]
    columns += ["x", "y"] * bool(maps) + ["zone"] * bool(maps and maps.zones)
    mosaics: dict[Source, Mosaic] = {source: source for source in maps_in(shown)}
    rows = list[list[Any]]()
    for source, image in ((source, image) for source, images in shown.items() for image in images):
        boxes = image.boxes
        own = [np.take(taxonomy.names, boxes.labels), boxes.confidence.round(3), *boxes.xyxy.round(1).T]
        if maps and (mosaic := mosaics.get(source)):
            own += list(mosaic.on_map(centres(boxes.xyxy)).round(8).T)
            own += [np.array(maps.zones_of(mosaic, boxes))] if maps.zones else []
        rows += [[image.name, *row] for row in zip(*(column.tolist() for column in own), strict=True)]
    write_text(path, to_csv(columns, rows))


def _picture(source: Source, images: list[LabelledImage], taxonomy: Taxonomy, stem: Path) -> None:
    if isinstance(source, Video):
        size, _, rate = source.facts
        writer = cv2.VideoWriter(f"{stem}.mp4", cv2.VideoWriter.fourcc(*"mp4v"), rate / source.every, size)
        for part, frame in source.parts(lambda _: True):
            writer.write(
                np.ascontiguousarray(np.asarray(annotated(frame, images[part].boxes, taxonomy.names))[..., ::-1])
            )
        if not writer.isOpened():
            raise OSError(f"{stem.name}.mp4 could not be written.")
        return writer.release()
    image = _upright(source, images[0])
    if isinstance(source, Still):
        pixels = read_upright(image.path, image.size)
        boxes = image.boxes
    else:
        size = limited(image.size, MOSAIC_PICTURE)
        pixels = source.overview(size)  # type: ignore[attr-defined]
        boxes = image.boxes.scaled(np.divide(size, image.size))
    annotated(pixels, boxes, taxonomy.names).save(f"{stem}.jpg", quality=90)
