"""`penet predict`."""

from pathlib import Path

from penet.core.files import OutputFolder, write_json
from penet.core.settings import Frozen, Share, UserPath
from penet.core.terminal import console, track


class Settings(Frozen):
    source: UserPath
    fpen: UserPath
    cpen: UserPath | None
    min_score: Share
    chip_score: Share
    chip_overlap: Share
    out: UserPath | None


def run(settings: Settings) -> Path:
    from penet.core.labelled import LabelledImage, LabelSet
    from penet.formats import coco
    from penet.inference.sources import list_photos

    out = OutputFolder.claim(settings.out, "predict")
    folder, photos = list_photos(settings.source)

    from penet.inference.detector import Detector  # torch: not before the cheap checks have passed

    detector = Detector.load(settings.fpen, settings.cpen)
    images = []
    for number, (name, path) in enumerate(track(photos.items(), "Detecting"), 1):
        boxes, size = detector.detect(path, settings.min_score, settings.chip_score, settings.chip_overlap)
        images.append(LabelledImage(number, name, path, size, boxes))
    detections = LabelSet(detector.fpen[1].taxonomy, tuple(images))
    file = out.create() / "detections.json"
    write_json(file, coco.to_file(detections, folder, out.path))
    count = sum(len(image.boxes) for image in images)
    console.print(f"{count} detections with a score above {settings.min_score} in {len(images)} photos: {file}")
    return out.path
