"""From a detections file and a survey to the objects on it."""

from collections import Counter
from dataclasses import dataclass, replace
from functools import cached_property
from math import hypot, isnan
from typing import Annotated, Any

import numpy as np
from pydantic import Field

from penet.core.arrays import Floats
from penet.core.errors import UserError, require_path, some
from penet.core.labelled import LabelledImage
from penet.core.provenance import Provenance
from penet.core.settings import Share, UserPath
from penet.core.taxonomy import Taxonomy
from penet.detection.thresholds import is_sure, least_scores
from penet.formats import coco
from penet.geo.features import MarkFields
from penet.survey.cameras import read_project
from penet.survey.cameras.camera import Camera
from penet.survey.cameras.photos import match_images
from penet.survey.georeference.reconcile import Reconciled, open_survey
from penet.survey.georeference.settings import Georeference
from penet.survey.labelling.marks import FOOTPRINT, Mark, read_marks
from penet.survey.locating.grounding import check_heights, on_terrain
from penet.survey.locating.located import Located
from penet.survey.locating.objects import locate
from penet.survey.locating.register import match_register, unsought
from penet.survey.locating.sightings import Sightings

LEAST_SCORE = 0.1  # for a file that states no threshold
LENIENCE = 0.7  # on the threshold that it states: other views confirm a weak detection
ROUGH = 0.01  # radians allowed for poses from photos alone, whose lens and shutter are only roughly known
FEW = 8  # boxes a photo; among more, that much room would let rays meet by chance
FIELDS: dict[str, type] = {
    **{"class": str, "x": float, "y": float, "z": float, "height": float, "score": float, "views": int},
    **{"uncertainty": float, "best_photo": str, "flags": str, **dict.fromkeys(FOOTPRINT, float)},
}


class Locating(Georeference, MarkFields):
    detections: UserPath
    cloud: UserPath | None
    terrain: UserPath | None
    objects: UserPath | None
    images: UserPath | None
    min_score: Share | None
    least_views: Annotated[int, Field(ge=2)] | None
    tolerance: Annotated[float, Field(gt=0, le=1000)]


@dataclass(frozen=True, eq=False)
class Inventory:
    site: Reconciled
    cameras: list[Camera]
    ties: Floats  # the site's, where those cameras have them
    images: list[LabelledImage]  # of each camera
    left_out: list[str]  # the photos of the detections that have no camera
    taxonomy: Taxonomy
    seen: Sightings
    objects: list[Located]
    rejected: list[Located]
    register: list[Mark] | None
    matches: dict[int, Mark]  # by the object's index
    notes: list[str]
    provenance: Provenance | None  # of the detections

    @cached_property
    def unsought(self) -> list[Mark]:
        return unsought(self.register or [], self.matches, self.taxonomy)

    @cached_property
    def missing(self) -> list[Mark]:
        others = {mark.id for mark in (*self.matches.values(), *self.unsought)}
        return [mark for mark in self.register or [] if mark.id not in others]

    def status(self, index: int) -> str | None:
        return None if self.register is None else "matched" if index in self.matches else "new"

    def fields(self, found: Located) -> dict[str, Any]:
        """Its place is in the survey's own units. Sizes are in metres."""
        place = (found.foot / self.site.frame.scales).round(3).tolist()
        figures = _rounded(found.height), round(found.score, 3), len(found.views), _rounded(found.uncertainty)
        footprint = map(_rounded, found.footprint or [np.nan] * 3)
        texts = self.images[self.seen.photo[found.views[0]]].name, "; ".join(found.flags)
        return dict(zip(FIELDS, (self.taxonomy.names[found.label], *place, *figures, *texts, *footprint), strict=True))

    def summary(self) -> str:
        used, flagged = sum(len(found.views) for found in self.objects), sum(bool(o.flags) for o in self.objects)
        lines = [
            f"{len(self.objects)} objects from {used} of {len(self.seen)} detections in {len(self.images)} photos. "
            f"{flagged} are flagged, and {len(self.rejected)} more were rejected."
        ]
        if len(counts := Counter(self.taxonomy.names[found.label] for found in self.objects)) > 1:
            lines.append(f"By class: {some([f'{count} {name}' for name, count in counts.most_common()], 12)}.")
        if by_rays := sum(isnan(found.height) for found in self.objects):
            lines.append(f"{by_rays} were placed by their rays alone, as no second photo fixes their place.")
        if self.register is not None:
            new = len(self.objects) - len(self.matches)
            lines.append(f"Against the register: {len(self.matches)} matched, {len(self.missing)} missing, {new} new.")
        if self.unsought:
            names = some(list(dict.fromkeys(mark.name for mark in self.unsought)))
            lines.append(f"{len(self.unsought)} were not searched for, as the detector does not know {names}.")
        return "\n".join(lines + self.notes)


def _rounded(metres: float) -> float | None:
    return None if isnan(metres) else round(metres, 2)


def take_inventory(settings: Locating) -> Inventory:
    for name in ("detections", "cloud", "terrain", "objects"):  # before the photos are matched, which takes a while
        if path := getattr(settings, name):
            require_path(path, name)
    file = settings.detections / "detections.json" if settings.detections.is_dir() else settings.detections
    detections = coco.read(file, settings.images)
    site = open_survey(read_project(settings.cameras), settings.cloud, settings)
    if site.photos and not settings.images and not any(image.path.is_file() for image in detections.images):
        detections = coco.read(file, site.photos)
    register, notes = read_marks(settings.objects, settings, site) if settings.objects else (None, [])
    matched, images = match_images(site.cameras, detections.images, file)
    fit, terrain = on_terrain(matched, site, settings.terrain, settings)
    notes += [*site.notes, *fit.notes]
    if left_out := sorted({image.name for image in detections.images} - {image.name for image in images}):
        notes.append(f"{len(left_out)} photos have no camera, and were left out: {some(left_out)}.")
    if not terrain.surfaces and all(camera.guess for camera in fit.cameras):
        raise UserError(
            f"The photos in cameras={settings.cameras} do not match each other, and their tags give no height above "
            "take-off. Give the ground as terrain= or cloud=."
        )
    taxonomy, stated = detections.taxonomy, detections.threshold
    sure = least_scores(taxonomy.names, detections.thresholds, stated or LEAST_SCORE)
    least = least_scores(taxonomy.names, detections.thresholds, stated or LEAST_SCORE / LENIENCE) * LENIENCE
    if settings.min_score is not None:
        sure = least = np.full(len(taxonomy), settings.min_score)
    found = [replace(image.boxes, scores=image.boxes.confidence)[is_sure(image.boxes, least)] for image in images]
    seen = Sightings.of(fit.cameras, found, taxonomy.families)
    if site.photos:
        seen = replace(seen, is_surveyed=False, blur=ROUGH / max(1, len(seen) / len(images) / FEW) ** 0.75)
    everything = locate(seen, settings.least_views, terrain, seen.boxes.confidence >= sure[seen.boxes.labels])
    check_heights(everything, terrain, settings)
    if site.accuracy:
        everything = [replace(found, uncertainty=hypot(found.uncertainty, site.accuracy)) for found in everything]
    objects = _along_site([found for found in everything if not found.rejected])
    return Inventory(
        site=site,
        cameras=fit.cameras,
        ties=fit.ties,
        images=images,
        left_out=left_out,
        taxonomy=taxonomy,
        seen=seen,
        objects=objects,
        rejected=[found for found in everything if found.rejected],
        register=register,
        matches=match_register(objects, taxonomy, register, settings.tolerance) if register else {},
        notes=notes,
        provenance=detections.provenance,
    )


def _along_site(objects: list[Located]) -> list[Located]:
    axis = int(np.ptp([found.foot[:2] for found in objects], axis=0).argmax()) if objects else 0
    return sorted(objects, key=lambda found: found.foot[axis])
