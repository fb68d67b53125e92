"""COCO files: label sets, detections, and bare results lists. docs/formats.md describes what penet adds."""

import json
import os
from collections import Counter, defaultdict
from collections.abc import Sequence
from pathlib import Path
from typing import Any, Literal

import numpy as np
from pydantic import BaseModel, ConfigDict, Field, PositiveFloat, PositiveInt, TypeAdapter

from penet.core.boxes import Boxes, rotated_bounds, sides
from penet.core.errors import UserError, reading, repeats, some
from penet.core.labelled import ANY_CLASS, LabelledImage, LabelSet
from penet.core.settings import Share
from penet.core.taxonomy import Taxonomy
from penet.core.terminal import console

FORMAT_VERSION = 1
Crowds = Literal["auto", "ignored", "objects"]
MOST_CROWDS = 0.2  # of a file's annotations; with more masks marked as crowds, a tool has marked them all so


class _Record(BaseModel):
    model_config = ConfigDict(allow_inf_nan=False, coerce_numbers_to_str=True)


class _Image(_Record):
    id: int
    file_name: str
    width: PositiveInt
    height: PositiveInt
    video_id: str | None = None
    split: str | None = None
    map_corner: tuple[int, int] | None = None


class _Category(_Record):
    id: int
    name: str
    supercategory: str | None = None


class _Box(_Record):
    category_id: int
    bbox: tuple[float, float, float, float]
    score: float | None = None
    attributes: Any = None  # CVAT's


class _Annotation(_Box):
    image_id: int
    iscrowd: bool | None = False
    segmentation: Any = None
    object_id: int | str | None = None
    in_frame: float | None = None
    visible: float | None = None


class _Result(_Box):
    image_id: int | str  # some tools write the file's stem
    file_name: str | None = None  # and Ultralytics its name
    score: float


class _Place(_Record):
    id: int | str
    x: float
    y: float
    split: str | None = None


class _Extras(_Record):
    version: int = FORMAT_VERSION
    image_folders: list[str] = []
    objects: list[_Place] = []
    threshold: float | None = None
    held_out: tuple[str, ...] | None = None
    thresholds: dict[str, Share] = {}
    provenance: dict[str, Any] = {}


class _Info(_Record):
    ground_resolution: PositiveFloat | None = None  # metres a pixel


class _File(_Record):
    images: list[_Image]
    categories: list[_Category]
    annotations: list[_Annotation]
    penet: _Extras = _Extras()
    info: _Info | Any = Field(None, union_mode="left_to_right")  # other tools put anything here


def read(path: Path, folder: Path | None = None, likely: Sequence[Path] = (), crowds: Crowds = "ignored") -> LabelSet:
    """Read a complete file. Photos are sought in `folder` (by default, where the file says), then in `likely`."""
    file = _parse(path, TypeAdapter(_File), "a COCO file")
    _check(path, file)
    _settle_crowds(path, file.annotations, crowds)
    taxonomy = _taxonomy(_without_root(file))
    by_image = defaultdict(list)
    for annotation in file.annotations:
        by_image[annotation.image_id].append(annotation)
    names = [image.file_name.replace("\\", "/") for image in file.images]
    recorded = [path.parent / name for name in file.penet.image_folders]
    folders = [folder, *likely] if folder else [*recorded, *likely, path.parent]
    folder = next((f for name in names for f in folders if os.path.isfile(f / name)), folders[0])  # noqa: PTH113
    images = (
        _labelled(image, name, folder, by_image[image.id], taxonomy)
        for image, name in zip(file.images, names, strict=True)
    )
    places = {place.id: (place.x, place.y) for place in file.penet.objects}
    splits = {place.id: place.split for place in file.penet.objects if place.split}
    return LabelSet(
        taxonomy,
        tuple(images),
        places,
        splits,
        threshold=file.penet.threshold,
        held_out=() if file.penet.threshold is None else file.penet.held_out,
        is_foreign="penet" not in file.model_fields_set,
        thresholds=file.penet.thresholds,
        provenance=file.penet.provenance,
        resolution=file.info.ground_resolution if isinstance(file.info, _Info) else None,
    )


def _settle_crowds(path: Path, annotations: list[_Annotation], crowds: Crowds) -> None:
    """CVAT marks every mask that was drawn with a brush as a crowd, since COCO has run-length masks only for those."""
    marked = [annotation for annotation in annotations if annotation.iscrowd]
    if crowds == "auto":
        marked = [annotation for annotation in marked if isinstance(annotation.segmentation, dict)]
        if len(marked) <= MOST_CROWDS * len(annotations) and not any(one.attributes for one in marked):
            return
        console.print(
            f"{path}: {len(marked)} masks marked as crowds count as objects. data.crowds=ignored undoes that."
        )
    for annotation in marked:
        annotation.iscrowd = crowds == "ignored"


def _without_root(file: _File) -> list[_Category]:
    """Roboflow adds a category that stands for the whole project, and is never used."""
    used = {annotation.category_id for annotation in file.annotations}
    parents = {category.supercategory for category in file.categories}
    return [c for c in file.categories if c.supercategory != "none" or c.id in used or c.name not in parents]


def read_detections(path: Path) -> LabelSet:
    detections = read(path)
    if any(image.boxes.scores is None for image in detections.images):
        raise UserError(f"{path} has annotations with no score, so it holds labels. Give `penet predict`'s output.")
    return detections


def is_results_list(path: Path) -> bool:
    with reading(path, "detections.json or a COCO results list"), path.open(encoding="utf-8-sig") as file:
        return file.read(4096).lstrip().startswith("[")


def read_results(path: Path, taxonomy: Taxonomy) -> dict[int | str, Boxes]:
    """A results list, by image name or id. Its category ids are `taxonomy`'s."""
    results = _parse(path, TypeAdapter(list[_Result]), "a COCO results list")
    if unknown := sorted({result.category_id for result in results} - set(taxonomy.ids)):
        raise UserError(
            f"{path} has category_id {some(list(map(str, unknown)))}, but the data set's ids are "
            f"{some(list(map(str, taxonomy.ids)), 12)}. Check whether the ids are shifted by one."
        )
    by_image = defaultdict(list)
    for result in results:
        by_image[result.file_name or result.image_id].append(result)
    return {image: _boxes(records, taxonomy) for image, records in by_image.items()}


def to_dict(labels: LabelSet, decimals: int = 2) -> dict[str, Any]:
    """The plain COCO part. Unscored classes, and ignored regions of no class, have no place in it."""
    taxonomy = labels.taxonomy
    annotations = [record for image in labels.images for record in _annotations(image, taxonomy, decimals)]
    return {
        "info": {"ground_resolution": labels.resolution} if labels.resolution else {},
        "images": [
            {"id": i.id, "file_name": i.name, "width": i.size[0], "height": i.size[1]}
            | _split(i.split)
            | ({"closer": round(i.closer, 3)} if i.closer else {})
            | ({"map_corner": i.corner} if i.corner else {})
            for i in labels.images
        ],
        "categories": [
            {"id": id_, "name": name, "supercategory": parent or name}
            for id_, name, parent, scored in zip(
                taxonomy.ids, taxonomy.names, taxonomy.parents, taxonomy.scored, strict=True
            )
            if scored
        ],
        # From 1: pycocotools takes a match with id 0 for no match.
        "annotations": [{"id": number, **record} for number, record in enumerate(annotations, 1)],
    }


def to_file(labels: LabelSet, folder: Path, home: Path) -> dict[str, Any]:
    """The content of a file to be saved in `home`, about the photos in `folder`."""
    # The relative path survives moving both together, the absolute one moving the labels alone.
    folders = [os.path.relpath(folder.resolve(), home.resolve()), str(folder.resolve())]
    objects = [{"id": id_, "x": x, "y": y} | _split(labels.splits.get(id_)) for id_, (x, y) in labels.places.items()]
    extras = {"version": FORMAT_VERSION, "image_folders": folders, "objects": objects}
    detector = {} if labels.threshold is None else {"threshold": labels.threshold, "held_out": labels.held_out}
    optional = {"thresholds": labels.thresholds, "provenance": labels.provenance}
    extras |= {key: value for key, value in optional.items() if value}
    return {"penet": extras | detector, **to_dict(labels)}


def _split(name: str | None) -> dict[str, Any]:
    return {"split": name} if name else {}


def _parse[T](path: Path, schema: TypeAdapter[T], what: str) -> T:
    with reading(path, what, RecursionError):  # pydantic's own parser refuses the escapes of a name that is not UTF-8
        return schema.validate_python(json.loads(path.read_bytes()))


def _check(path: Path, file: _File) -> None:
    if file.penet.version > FORMAT_VERSION:
        raise UserError(f"{path} has format version {file.penet.version}, from a newer penet. Upgrade penet.")
    keys: dict[str, list[int] | list[str]] = {
        "image_id": [image.id for image in file.images],
        "file_name": [image.file_name for image in file.images],
        "category_id": [category.id for category in file.categories],
    }
    for key, values in keys.items():
        if repeated := repeats(values):
            raise UserError(f"{path} lists {key} {some(repeated)} more than once. Make each unique.")
    for key in ("image_id", "category_id"):
        if unknown := {getattr(annotation, key) for annotation in file.annotations} - set(keys[key]):
            listed = some(sorted(map(str, unknown)))
            raise UserError(f"{path} has annotations with {key} {listed}, which it does not list. Add or remove them.")


def _taxonomy(categories: list[_Category]) -> Taxonomy:
    """A supercategory becomes a parent where it tells some classes from others."""
    categories = sorted(categories, key=lambda category: category.id)
    family = Counter(category.supercategory for category in categories)
    uses = Counter(category.name for category in categories)
    return Taxonomy(
        names=tuple(c.name if uses[c.name] == 1 else f"{c.name} ({c.id})" for c in categories),
        ids=tuple(c.id for c in categories),
        parents=tuple(c.supercategory if 1 < family[c.supercategory] < len(categories) else None for c in categories),
        scored=(True,) * len(categories),
    )


def _labelled(image: _Image, name: str, folder: Path, records: list[_Annotation], taxonomy: Taxonomy) -> LabelledImage:
    objects = [record for record in records if not record.iscrowd]
    crowds = [record for record in records if record.iscrowd]
    marks = tuple(record.object_id for record in objects + crowds if record.object_id is not None)
    shares = tuple(
        (r.in_frame, r.visible) for r in objects + crowds if r.in_frame is not None and r.visible is not None
    )
    return LabelledImage(
        id=image.id,
        name=name,
        path=folder / name,
        size=(image.width, image.height),
        boxes=_boxes(objects, taxonomy),
        ignored=_boxes(crowds, taxonomy),
        group=image.video_id or name,
        objects=marks if len(marks) == len(records) else (),
        shares=shares if len(shares) == len(records) else (),
        split=image.split,
        corner=image.map_corner,
    )


def _boxes(records: Sequence[_Box], taxonomy: Taxonomy) -> Boxes:
    corners = np.array([record.bbox for record in records], float).reshape(-1, 2, 2).cumsum(1)
    xyxy = np.sort(corners, axis=1).reshape(-1, 4)  # a box may be drawn from any corner
    for index, record in enumerate(records):
        if isinstance(record.attributes, dict) and isinstance(angle := record.attributes.get("rotation"), int | float):
            xyxy[index] = rotated_bounds(xyxy[index], angle) if angle % 180 else xyxy[index]
    labels = np.array([taxonomy.ids.index(record.category_id) for record in records], int)
    scores = [record.score for record in records]
    return Boxes(xyxy, labels, None if None in scores else np.array(scores, float))


def _annotations(image: LabelledImage, taxonomy: Taxonomy, decimals: int) -> list[dict[str, Any]]:
    boxes = image.regions
    xywh = np.hstack([boxes.xyxy[:, :2], sides(boxes.xyxy)]).astype(float).round(decimals)
    columns: dict[str, Sequence[Any]] = {
        "image_id": [image.id] * len(boxes),
        "category_id": np.take(taxonomy.ids, boxes.labels).tolist(),
        "bbox": xywh.tolist(),
        "area": (xywh[:, 2] * xywh[:, 3]).round(decimals).tolist(),
        "iscrowd": [0] * len(image.boxes) + [1] * len(image.ignored),
    }
    if boxes.scores is not None:
        columns["score"] = boxes.scores.astype(float).round(decimals + 3).tolist()
    if image.objects:
        columns["object_id"] = image.objects
    if image.shares:
        columns["in_frame"], columns["visible"] = np.round(image.shares, 3).T.tolist()
    wanted = (boxes.labels != ANY_CLASS) & np.take(taxonomy.scored, boxes.labels)
    rows = zip(*columns.values(), strict=True)
    return [dict(zip(columns, row, strict=True)) for row, keep in zip(rows, wanted, strict=True) if keep]
