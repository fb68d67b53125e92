"""From a detections file and a survey to the objects on it."""

from dataclasses import dataclass, replace
from typing import Annotated, Any

import numpy as np
from pydantic import Field

from penet.core.boxes import Boxes
from penet.core.errors import require_path
from penet.core.labelled import LabelledImage
from penet.core.settings import Share, UserPath
from penet.core.taxonomy import Taxonomy
from penet.detection.fusion import one_class_each
from penet.formats import coco
from penet.survey.cameras import read_project
from penet.survey.cameras.camera import Camera
from penet.survey.cameras.photos import match_images
from penet.survey.georeference.alignment import aligned, height_error
from penet.survey.georeference.reconcile import Reconciled, open_survey
from penet.survey.georeference.settings import Georeference
from penet.survey.labelling.marks import FOOTPRINT, Mark, read_marks
from penet.survey.labelling.settings import MarkFields
from penet.survey.locating.objects import Located, grounded, locate
from penet.survey.locating.register import match_register
from penet.survey.locating.sightings import Sightings

LEAST_SCORE = 0.1  # for a file that states no threshold
LENIENCE = 0.7  # on the threshold that it states: other views confirm a weak detection
FIELDS: dict[str, type] = {
    **{"class": str, "x": float, "y": float, "z": float, "height": float, "score": float, "views": int},
    **{"uncertainty": float, "best_photo": str, "flags": str, **dict.fromkeys(FOOTPRINT, float)},
}


class Locating(Georeference, MarkFields):
    detections: UserPath
    cloud: UserPath | None
    objects: UserPath | None
    images: UserPath | None
    min_score: Share | None
    least_views: Annotated[int, Field(ge=2)]
    tolerance: Annotated[float, Field(gt=0, le=1000)]


@dataclass(frozen=True, eq=False)
class Inventory:
    site: Reconciled
    cameras: list[Camera]
    images: list[LabelledImage]  # of each camera
    taxonomy: Taxonomy
    seen: Sightings
    objects: list[Located]
    rejected: list[Located]
    register: list[Mark] | None
    matches: dict[int, Mark]  # by the object's index
    notes: list[str]

    @property
    def missing(self) -> list[Mark]:
        matched = {mark.id for mark in self.matches.values()}
        return [mark for mark in self.register or [] if mark.id not in matched]

    def status(self, index: int) -> str | None:
        return None if self.register is None else "matched" if index in self.matches else "new"

    def fields(self, found: Located) -> dict[str, Any]:
        """Its place is in the survey's own units. Sizes are in metres."""
        place = (found.foot / self.site.frame.scales).round(3).tolist()
        figures = round(float(found.height), 2), round(found.score, 3), len(found.views), round(found.uncertainty, 2)
        footprint = np.round(found.footprint, 2).tolist() if found.footprint else [None] * 3
        texts = self.images[self.seen.photo[found.views[0]]].name, "; ".join(found.flags)
        return dict(zip(FIELDS, (self.taxonomy.names[found.label], *place, *figures, *texts, *footprint), strict=True))

    def summary(self) -> str:
        used, flagged = sum(len(found.views) for found in self.objects), sum(bool(o.flags) for o in self.objects)
        lines = [
            f"{len(self.objects)} objects from {used} of {len(self.seen)} detections in {len(self.images)} photos. "
            f"{flagged} are flagged, and {len(self.rejected)} more were rejected."
        ]
        if self.register is not None:
            new = len(self.objects) - len(self.matches)
            lines.append(f"Against the register: {len(self.matches)} matched, {len(self.missing)} missing, {new} new.")
        return "\n".join(lines + self.notes)


def take_inventory(settings: Locating) -> Inventory:
    require_path(settings.detections, "detections")
    file = settings.detections / "detections.json" if settings.detections.is_dir() else settings.detections
    detections = coco.read(file, settings.images)
    site = open_survey(read_project(settings.cameras), settings.cloud, settings)
    if site.doubt:
        raise height_error(site.doubt)
    register, notes = read_marks(settings.objects, settings, site) if settings.objects else (None, [])
    notes += site.notes
    matched, images = match_images(site.cameras, detections.images, file)
    if len(images) < len(detections.images):
        notes.append(f"{len(detections.images) - len(images)} photos have no camera, and were left out.")
    least = LENIENCE * detections.threshold if detections.threshold else LEAST_SCORE
    least = least if settings.min_score is None else settings.min_score
    found = [_sure(image.boxes, least) for image in images]
    cameras, scan = matched.cameras, site.scan() if site.tiles else None

    def located(cameras: list[Camera]) -> tuple[Sightings, list[Located]]:
        seen = Sightings.of(cameras, found, detections.taxonomy.families)
        everything = locate(seen, settings.least_views)
        return seen, grounded(everything, scan) if scan else everything

    seen, everything = located(cameras)  # first, so that one pass over the cloud serves the photos' check too
    if scan and any((matched.folder / camera.photo).is_file() for camera in cameras):
        cameras = aligned(matched, scan, settings.height_offset)
        if cameras is not matched.cameras:
            seen, everything = located(cameras)
    objects = _along_site([found for found in everything if not found.rejected])
    matches = match_register(objects, detections.taxonomy, register, settings.tolerance) if register else {}
    rejected = [found for found in everything if found.rejected]
    return Inventory(site, cameras, images, detections.taxonomy, seen, objects, rejected, register, matches, notes)


def _sure(boxes: Boxes, least: float) -> Boxes:
    boxes = replace(boxes, scores=boxes.confidence)[boxes.confidence >= least]
    return one_class_each(boxes) if len(set(boxes.labels.tolist())) > 1 else boxes


def _along_site(objects: list[Located]) -> list[Located]:
    axis = int(np.ptp([found.foot[:2] for found in objects], axis=0).argmax()) if objects else 0
    return sorted(objects, key=lambda found: found.foot[axis])
