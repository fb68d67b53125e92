"""From a survey and its marks to a label set."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Literal

import numpy as np
import shapely

from penet.core.errors import UserError, some
from penet.core.labelled import LabelSet
from penet.core.taxonomy import Taxonomy
from penet.geo.frames import Frame
from penet.survey.cameras import read_project
from penet.survey.cameras.camera import Camera
from penet.survey.cameras.photos import match_photos
from penet.survey.clouds.occupancy import Occupancy
from penet.survey.clouds.scan import Scan
from penet.survey.georeference.alignment import align
from penet.survey.georeference.reconcile import Reconciled, open_survey, posed
from penet.survey.labelling import quality
from penet.survey.labelling.edits import Edit, read_edits
from penet.survey.labelling.finding import Finding, Made, Request, search_area
from penet.survey.labelling.marks import Mark, read_marks
from penet.survey.labelling.quality import Quality
from penet.survey.labelling.search import OUTSIDE, Search
from penet.survey.labelling.settings import Survey
from penet.survey.labelling.sizes import are_elevations, stated_sizes, with_classes
from penet.survey.labelling.solids import ignoring, stand_ins
from penet.survey.labelling.views import View, label_photo

LARGEST_MARK = 300.0  # metres across; the work on a mark grows with its area
_MADE = {
    "edited": "Edited points were used for mark {}.",
    "flat": "Laid flat on the ground: mark {}.",
    "raised": "Raised to their stated height: mark {}.",
    "ignored": "Ignored regions keep mark {} from being taught as background.",
}


@dataclass(frozen=True, eq=False)
class Outcome:
    """What became of one mark."""

    mark: Mark
    finding: Finding
    quality: Quality | None  # None if no object was found
    labels: int
    edit: Path | None  # the user's file that its points came from

    @property
    def made(self) -> Made | Literal["ignored", "unseen"]:
        """What its labels were made from. With none, whether any photo has an ignored region for it."""
        if self.labels:
            return self.finding.facts.made
        return "ignored" if len(self.finding.views) else "unseen"

    @property
    def problem(self) -> str | None:
        """Why it has no labels."""
        return None if self.labels else self.finding.facts.problem or "no photo shows enough of it"


@dataclass(frozen=True, eq=False)
class Labelling:
    labels: LabelSet
    outcomes: list[Outcome]
    notes: list[str]
    frame: Frame  # the cloud's; everything here is in its metres
    cameras: list[Camera]
    space: Occupancy
    images: Path  # the photos' folder
    site: Reconciled  # with the tie points of cameras that were posed here, moved as those were

    def summary(self) -> str:
        images, lost = self.labels.images, [outcome for outcome in self.outcomes if outcome.problem]
        lines = [
            f"{len(self.outcomes) - len(lost)} of {len(self.outcomes)} objects have labels: "
            f"{sum(len(image.boxes) for image in images)} boxes and "
            f"{sum(len(image.ignored) for image in images)} ignored regions in {len(images)} photos."
        ]
        for problem in dict.fromkeys(outcome.problem for outcome in lost):
            ids = [str(outcome.mark.id) for outcome in lost if outcome.problem == problem]
            lines.append(f"No labels for mark {some(ids, 8)}: {problem}.")
        for made, line in _MADE.items():
            if ids := [str(outcome.mark.id) for outcome in self.outcomes if outcome.made == made]:
                lines.append(line.format(some(ids, 8)))
        if any(outcome.finding.facts.density and not outcome.quality for outcome in lost):
            lines.append(
                "To label objects that the cloud lacks, give their height= and width=, or fields of those names."
            )
        if weak := [str(o.mark.id) for o in self.outcomes if o.quality and o.quality.score < quality.CHECK]:
            lines.append(f"Worth a look in the report: mark {some(weak, 8)}.")
        return "\n".join(lines + self.notes)


def label_survey(survey: Survey, edited: Sequence[Path] = (), may_be_empty: bool = False) -> Labelling:
    """`edited` are folders of corrected points, besides the survey's own."""
    cloud = open_survey(read_project(survey.cameras), survey.cloud, survey)
    if (folder := survey.images or cloud.photos) is None:
        raise UserError("images must be given, as in images=photos, unless cameras= is the folder of photos itself.")
    matched = match_photos(posed(cloud), folder)
    marks, notes = read_marks(survey.objects, survey, cloud)
    heights, height_notes = stated_sizes(marks, survey, "height", survey.objects)
    widths, width_notes = stated_sizes(marks, survey, "width", survey.objects)
    notes += [*height_notes, *width_notes, *cloud.notes]
    if matched.missing:
        notes.append(f"Calibrated, but not in the image folder: {some(matched.missing)}.")
    edits = read_edits([*edited, *filter(None, [survey.edited])], marks, cloud.frame)

    covered = _in_cloud(survey, marks, cloud)
    scan = cloud.scan()
    requests = _requests(survey, covered, edits, scan)
    fit = align(matched, scan, cloud, survey, exact=True)
    search = Search(scan, fit.cameras, survey.method)
    findings = dict.fromkeys(marks, OUTSIDE) | search.objects(requests)
    if survey.height_field == "height" and are_elevations(heights, findings):
        heights = {}
        notes.append("No height was taken from the marks: their field 'height' does not fit the objects in the cloud.")
    lacking = stand_ins(
        findings, with_classes(heights, findings, survey.height), with_classes(widths, findings, survey.width)
    )
    findings |= search.stand_ins(lacking, findings, requests)
    labels = _label_set(findings, fit.cameras, folder)

    counts = Counter(id_ for image in labels.images for id_ in image.boxed_objects)
    if not labels.places and not may_be_empty:
        cause = Counter(findings[mark].facts.problem for mark in covered).most_common(1)[0][0]
        raise UserError(
            f"No mark of {survey.objects} has an object in {survey.cloud}: {cause}. Check their positions. "
            "If the cloud lacks such objects, give their height=."
        )
    if not counts and not may_be_empty:
        raise UserError(
            f"No photo shows any of the {len(labels.places)} objects. Check that cameras={survey.cameras} and "
            f"cloud={survey.cloud} come from one project, with the same coordinates, units and height datum."
        )
    if hidden := [mark for mark in marks if mark.id in labels.places and not counts[mark.id]]:
        findings |= {mark: ignoring(findings[mark], findings[mark].points, search.flight) for mark in hidden}
        labels = _label_set(findings, fit.cameras, folder)
    qualities = quality.assess(findings)
    files = {mark: edit.path for mark, edit in edits.items()}
    outcomes = [Outcome(m, findings[m], qualities.get(m), counts[m.id], files.get(m)) for m in marks]
    return Labelling(
        labels, outcomes, notes + fit.notes, cloud.frame, fit.cameras, scan.space, folder, replace(cloud, ties=fit.ties)
    )


def _in_cloud(survey: Survey, marks: list[Mark], cloud: Reconciled) -> list[Mark]:
    extent = shapely.box(*cloud.bounds[:, :2].ravel())
    covered = [mark for mark in marks if mark.shape.intersects(extent)]
    if not covered:
        span = "x {0:.1f} to {2:.1f}, y {1:.1f} to {3:.1f}".format
        raise UserError(
            f"Every mark of {survey.objects} lies outside the cloud {survey.cloud}. In metres, the marks span "
            f"{span(*shapely.total_bounds([mark.shape for mark in marks]))}; the cloud spans {span(*extent.bounds)}. "
            "Check the marks' CRS and units."
        )
    for mark in covered:
        if np.ptp(shapely.get_coordinates(mark.shape), axis=0).max() > LARGEST_MARK:
            raise UserError(
                f"{survey.objects}: mark {mark.id} is over {LARGEST_MARK:.0f} m across. Mark single objects."
            )
    return covered


def _requests(survey: Survey, marks: list[Mark], edits: dict[Mark, Edit], scan: Scan) -> dict[Mark, Request]:
    """What to seek where. The points for it are at hand afterwards."""
    shapes = shapely.STRtree([mark.shape for mark in marks])

    def gathered(space: Occupancy | None) -> dict[Mark, Request]:
        requests = {}
        for index, mark in enumerate(marks):
            area = search_area(mark, survey.radius, space)
            others = sorted(set(shapes.query(area, "intersects").tolist()) - {index})
            edit = edits.get(mark)
            requests[mark] = Request(mark, area, [marks[i].shape for i in others], edit.points if edit else None)
        scan.gather(shapely.bounds([request.surroundings for request in requests.values()]))
        return requests

    requests = gathered(None)
    return gathered(scan.space) if survey.method == "auto" else requests


def _label_set(findings: dict[Mark, Finding], cameras: list[Camera], folder: Path) -> LabelSet:
    taxonomy = Taxonomy.flat(sorted({mark.name for mark in findings}))
    views: list[list[View]] = [[] for _ in cameras]
    for mark, finding in findings.items():
        label = taxonomy.names.index(mark.name)
        for row in finding.views:
            views[int(row[0])].append(
                View(mark.id, label, row[1:5], float(row[5]), float(row[6]), len(finding.region) > 0)
            )
    images = [label_photo(n + 1, c.photo, folder, c.lens.size, views[n]) for n, c in enumerate(cameras)]
    places = {mark.id: mark.shape.centroid.coords[0] for mark, finding in findings.items() if len(finding.offsets)}
    return LabelSet(taxonomy, tuple(images), places)
