"""The pictures of a run's report: training crops, and what the best weights make of some val photos."""

from pathlib import Path

import numpy as np

from penet.core.arrays import Mask, Pixels, Size
from penet.core.boxes import Boxes
from penet.core.images import limited, resize, size_of
from penet.data_modules import DetectionDataModule
from penet.data_modules.crops import Crops
from penet.detection.batches import WholePhoto
from penet.detection.thresholds import general_threshold, is_sure, least_scores
from penet.models import CPEN, FPEN, RoadSegmenter
from penet.models.base import CenterModule
from penet.models.hardware import best_device
from penet.reports.pages import spread
from penet.reports.pictures import CROP_SIDE, PHOTO_SIDE, Picture, Shape, encoded, shapes

CROPS = 8
PHOTOS = 4
MOST_BOXES = 1000  # of each kind, on a picture
PICTURE_BYTES = 600_000
ROAD_COLOUR = (255, 61, 240)


def sample_crops(data: DetectionDataModule) -> list[Picture]:
    """Aimed, zoomed and mirrored as in training, each from a photo of its own."""
    crops = data.crops((data.seed,))
    rng = np.random.default_rng(0)
    pictures = []
    for held in (crops.hold(rng) for _ in range(CROPS)):
        if isinstance(crops, Crops):
            pixels, objects, ignored = crops.cut(held, rng)
            drawn = _plain(ignored, "ignored", "ignored") + _named(objects, "true", data.train_set.taxonomy.names)
        else:
            crop = crops.sample(held, rng)
            pixels = _tinted(crop.images, crop.road > 0)
            drawn = []
        pictures.append(_picture(held.image.name, pixels, size_of(pixels), 2 * CROP_SIDE, drawn))
    return pictures


def sample_predictions(checkpoint: Path, data: DetectionDataModule) -> list[Picture]:
    kind = next(kind for kind in (CPEN, FPEN, RoadSegmenter) if kind.kind == data.network)
    module = kind.load_from_checkpoint(checkpoint, best_device()).eval()
    photos = data.photos(data.val_set)
    labelled = [index for index, image in enumerate(data.val_set.images) if len(image.boxes)] or range(len(photos))
    return [_predicted(module, photos[index]) for index in spread(labelled, PHOTOS)]


def _predicted(module: CenterModule, photo: WholePhoto) -> Picture:
    image = photo.image
    names = photo.taxonomy.names
    pixels = photo.pixels
    drawn = _plain(image.ignored, "ignored", "ignored") + _named(image.boxes, "true", names)
    if isinstance(module, RoadSegmenter):
        pixels = _tinted(pixels, module.predict_step(photo))
    elif isinstance(module, CPEN):
        drawn = _plain(Boxes.of(module.predict_step(photo).xyxy), "found", "chip") + drawn
    else:
        boxes = module.infer(photo)
        least = least_scores(names, module.thresholds, general_threshold(module.threshold))
        drawn += _named(boxes[is_sure(boxes, least)], "found", names)
    return _picture(image.name, pixels, image.size, PHOTO_SIDE, drawn)


def _picture(name: str, pixels: Pixels, size: Size, side: int, drawn: list[Shape]) -> Picture:
    return Picture(name, (0, 0, *size), encoded(resize(pixels, limited(size_of(pixels), side)), PICTURE_BYTES), drawn)


def _plain(boxes: Boxes, style: str, text: str) -> list[Shape]:
    return shapes(boxes, style, [text] * len(boxes))[:MOST_BOXES]


def _named(boxes: Boxes, style: str, names: tuple[str, ...]) -> list[Shape]:
    scores = [""] * len(boxes) if boxes.scores is None else [f" {score:.2f}" for score in boxes.scores]
    texts = [names[label] + score for label, score in zip(boxes.labels.tolist(), scores, strict=True)]
    return shapes(boxes, style, texts)[:MOST_BOXES]


def _tinted(pixels: Pixels, mask: Mask) -> Pixels:
    shown = resize(mask.astype(np.uint8), size_of(pixels)) > 0
    return np.where(shown[..., None], pixels // 2 + np.array(ROAD_COLOUR, np.uint8) // 2, pixels)
