"""From a survey and its marks to a label set."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import shapely

from penet.core import cache
from penet.core.errors import UserError, some
from penet.core.labelled import LabelSet
from penet.core.parallel import forked_map
from penet.core.taxonomy import Taxonomy
from penet.core.terminal import track
from penet.geo.frames import Frame
from penet.survey.cameras import read_project
from penet.survey.cameras.camera import Camera, Flight
from penet.survey.cameras.photos import match_photos
from penet.survey.clouds.occupancy import Occupancy
from penet.survey.clouds.scan import Scan
from penet.survey.georeference.alignment import aligned, digest
from penet.survey.georeference.reconcile import Reconciled, open_survey
from penet.survey.labelling import quality
from penet.survey.labelling.edits import Edit, read_edits
from penet.survey.labelling.finding import Facts, Finding, Request, find, search_area
from penet.survey.labelling.marks import Mark, read_marks
from penet.survey.labelling.quality import Quality
from penet.survey.labelling.settings import Survey
from penet.survey.labelling.views import View, label_photo

LARGEST_MARK = 300.0  # metres across; the work on a mark grows with its area
_OUTSIDE = Finding(Facts("it lies outside the cloud"), np.zeros((0, 3)), np.zeros((0, 3)), np.zeros(3))


@dataclass(frozen=True, eq=False)
class Outcome:
    """What became of one mark."""

    mark: Mark
    finding: Finding
    quality: Quality | None  # None if no object was found
    labels: int
    edit: Path | None  # the user's file that its points came from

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
        if weak := [str(o.mark.id) for o in self.outcomes if o.quality and o.quality.score < quality.CHECK]:
            lines.append(f"Worth a look in the report: mark {some(weak, 8)}.")
        if edited := [str(outcome.mark.id) for outcome in self.outcomes if outcome.edit]:
            lines.append(f"Edited points were used for mark {some(edited, 8)}.")
        return "\n".join(lines + self.notes)


def label_survey(survey: Survey, edited: Sequence[Path] = (), may_be_empty: bool = False) -> Labelling:
    """`edited` are folders of corrected points, besides the survey's own."""
    cloud = open_survey(read_project(survey.cameras), survey.cloud, survey)
    matched = match_photos(cloud.cameras, survey.images)
    marks, notes = read_marks(survey.objects, survey, cloud)
    notes += cloud.notes
    if matched.missing:
        notes.append(f"Calibrated, but not in the image folder: {some(matched.missing)}.")
    edits = read_edits([*edited, *filter(None, [survey.edited])], marks, cloud.frame)

    covered = _in_cloud(survey, marks, cloud)
    scan = cloud.scan()
    requests = _requests(survey, covered, edits, scan)
    cameras = aligned(matched, scan, survey.height_offset, cloud.doubt)
    findings = dict.fromkeys(marks, _OUTSIDE) | dict(
        zip(covered, _find_all(requests, survey, scan, cameras), strict=True)
    )
    labels = _label_set(survey, findings, cameras)

    counts = Counter(id_ for image in labels.images for id_ in image.boxed_objects)
    if not labels.places and not may_be_empty:
        cause = Counter(findings[mark].facts.problem for mark in covered).most_common(1)[0][0]
        raise UserError(f"No mark of {survey.objects} has an object in {survey.cloud}: {cause}. Check their positions.")
    if not counts and not may_be_empty:
        raise UserError(
            f"No photo shows any of the {len(labels.places)} objects. Check that cameras={survey.cameras} and "
            f"cloud={survey.cloud} come from one project, with the same coordinates, units and height datum."
        )
    qualities = quality.assess(findings)
    files = {mark: edit.path for mark, edit in edits.items()}
    outcomes = [Outcome(m, findings[m], qualities.get(m), counts[m.id], files.get(m)) for m in marks]
    return Labelling(labels, outcomes, notes, cloud.frame, cameras, scan.space)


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


def _requests(survey: Survey, marks: list[Mark], edits: dict[Mark, Edit], scan: Scan) -> list[Request]:
    """What to seek where. The points for it are at hand afterwards."""
    shapes = shapely.STRtree([mark.shape for mark in marks])

    def gathered(space: Occupancy | None) -> list[Request]:
        requests = []
        for index, mark in enumerate(marks):
            area = search_area(mark, survey.radius, space)
            others = sorted(set(shapes.query(area, "intersects").tolist()) - {index})
            edit = edits.get(mark)
            requests.append(Request(mark, area, [marks[i].shape for i in others], edit.points if edit else None))
        scan.gather(shapely.bounds([request.surroundings for request in requests]))
        return requests

    requests = gathered(None)
    return gathered(scan.space) if survey.method == "auto" else requests


def _find_all(requests: list[Request], survey: Survey, scan: Scan, cameras: list[Camera]) -> list[Finding]:
    flight, context = Flight(cameras), (scan.key, survey.method, digest(cameras))

    def cached(request: Request) -> bytes:
        return cache.remember(keys[request], lambda: find(request, survey.method, scan, flight).to_bytes())

    keys = {request: request.key(*context) for request in requests}
    missing = [request for request in requests if not cache.lookup(keys[request])]
    each = forked_map if survey.method == "auto" else map  # Open3D's threads do not survive a fork
    for _ in track(each(lambda request: bool(cached(request)), missing), "Finding objects", len(missing)):
        pass
    return [Finding.from_bytes(cached(request)) for request in requests]


def _label_set(survey: Survey, findings: dict[Mark, Finding], cameras: list[Camera]) -> LabelSet:
    taxonomy = Taxonomy.flat(sorted({mark.name for mark in findings}))
    views: list[list[View]] = [[] for _ in cameras]
    for mark, finding in findings.items():
        for row in finding.views:
            views[int(row[0])].append(View(mark.id, taxonomy.names.index(mark.name), row[1:5], *row[5:].tolist()))
    images = [label_photo(n + 1, c.photo, survey.images, c.lens.size, views[n]) for n, c in enumerate(cameras)]
    places = {mark.id: mark.shape.centroid.coords[0] for mark, finding in findings.items() if len(finding.offsets)}
    return LabelSet(taxonomy, tuple(images), places)
