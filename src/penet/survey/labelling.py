"""From a survey and its marks to a label set."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import shapely

from penet.core.arrays import Floats
from penet.core.errors import UserError, some
from penet.core.labelled import LabelSet
from penet.core.taxonomy import Taxonomy
from penet.core.terminal import track
from penet.survey import cloud, crs, filters, isolation
from penet.survey.camera import Flight
from penet.survey.cameras import read_cameras
from penet.survey.marks import Mark, read_marks
from penet.survey.photos import match_photos
from penet.survey.settings import Survey
from penet.survey.views import View, box_in_frame, label_photo
from penet.survey.voxels import Occupancy, thinned

LARGEST_MARK = 300.0  # metres across; the cloth and the clip grow with a mark's area
SIGHT_LINES = 64  # from an object to a camera


@dataclass(frozen=True)
class Outcome:
    """What became of one mark."""

    mark: Mark
    height: float | None  # metres, of the object's points
    labels: int
    problem: str | None  # why it has no labels


@dataclass(frozen=True)
class Labelling:
    labels: LabelSet
    outcomes: list[Outcome]
    missing_photos: list[str]  # calibrated, but not in the image folder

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
        if self.missing_photos:
            lines.append(f"Calibrated, but not in the image folder: {some(self.missing_photos)}.")
        return "\n".join(lines)


def label_survey(survey: Survey) -> Labelling:
    cameras, wkt = read_cameras(survey.cameras)
    cameras, missing = match_photos(cameras, survey.images)
    header = cloud.read_header(survey.cloud)
    frame = crs.shared_frame(header.crs, crs.parse(wkt, survey.cameras), cameras[0].position)
    marks = read_marks(survey.objects, frame, survey.class_field, survey.id_field)
    objects, problems, occupancy = _find_objects(survey, marks, header)

    taxonomy = Taxonomy.flat(sorted({mark.name for mark in marks}))
    flight = Flight(cameras)
    views: list[list[View]] = [[] for _ in cameras]
    for mark, points in track(objects.items(), "Projecting objects"):
        for index, view in _views(mark, taxonomy.names.index(mark.name), points, flight, occupancy):
            views[index].append(view)
    images = tuple(label_photo(n, c, survey.images, v) for n, (c, v) in enumerate(zip(cameras, views, strict=True), 1))
    counts = Counter(id_ for image in images for id_ in image.boxed_objects)
    if not counts:
        raise UserError(
            f"No photo shows any of the {len(objects)} objects. Check that cameras={survey.cameras} and "
            f"cloud={survey.cloud} come from one project, with the same coordinates and heights."
        )
    problems |= {mark: "no photo shows enough of it" for mark in objects if not counts[mark.id]}
    heights = {mark: float(np.ptp(points[:, 2])) for mark, points in objects.items()}
    outcomes = [Outcome(mark, heights.get(mark), counts[mark.id], problems.get(mark)) for mark in marks]
    places = {mark.id: (mark.shape.centroid.x, mark.shape.centroid.y) for mark in objects}
    return Labelling(LabelSet(taxonomy, images, places), outcomes, missing)


def _find_objects(
    survey: Survey, marks: list[Mark], header: cloud.Header
) -> tuple[dict[Mark, Floats], dict[Mark, str], Occupancy | None]:
    """Each object's points, why the other marks have none, and what can hide an object."""
    covered = _in_cloud(survey, marks, header)
    problems = dict.fromkeys(set(marks) - set(covered), "it lies outside the cloud")
    areas = [isolation.area_of(mark, survey.radius).buffer(isolation.MARGIN) for mark in covered]
    clips, occupancy = cloud.gather(survey.cloud, areas)
    find = isolation.paper_steps if survey.method == "paper" else isolation.isolate
    objects, spacings = {}, []
    for mark, points in track(zip(covered, clips, strict=True), "Isolating objects", len(covered)):
        try:
            objects[mark] = find(points, mark, survey.radius)
            spacings.append(filters.spacing(points))
        except isolation.NotFound as error:
            problems[mark] = str(error)
    if not objects:
        cause = Counter(problems[mark] for mark in covered).most_common(1)[0][0]
        raise UserError(f"No mark of {survey.objects} has an object in {survey.cloud}: {cause}. Check their positions.")
    return objects, problems, None if survey.method == "paper" else occupancy.sealed(float(np.median(spacings)))


def _in_cloud(survey: Survey, marks: list[Mark], header: cloud.Header) -> list[Mark]:
    extent = shapely.box(*header.bounds)
    covered = [mark for mark in marks if mark.shape.intersects(extent)]
    if not covered:
        span = "x {0:.1f} to {2:.1f}, y {1:.1f} to {3:.1f}".format
        raise UserError(
            f"Every mark of {survey.objects} lies outside the cloud {survey.cloud}. The marks span "
            f"{span(*shapely.total_bounds([mark.shape for mark in marks]))}; the cloud spans {span(*header.bounds)}. "
            "Check the marks' CRS, and that x is east and y north."
        )
    for mark in covered:
        if np.ptp(shapely.get_coordinates(mark.shape), axis=0).max() > LARGEST_MARK:
            raise UserError(
                f"{survey.objects}: mark {mark.id} is over {LARGEST_MARK:.0f} m across. Mark single objects."
            )
    return covered


def _views(
    mark: Mark, label: int, points: Floats, flight: Flight, occupancy: Occupancy | None
) -> Iterator[tuple[int, View]]:
    """The object in each photo that shows it. With no `occupancy`, nothing hides it."""
    # Even samples, so that a densely scanned side does not count for more.
    even = thinned(points, float(np.ptp(points, axis=0).max()) / 40 + 1e-3)
    own = occupancy.around(points) if occupancy else np.zeros(0, int)
    for index in flight.facing(points):
        camera = flight.cameras[index]
        inside = camera.in_frame(camera.project(even)[0])
        if inside.any() and (xyxy := box_in_frame(camera, camera.project(points)[0])) is not None:
            targets = even[inside][:: 1 + inside.sum() // SIGHT_LINES]
            visible = occupancy.sees(camera.position, targets, own).mean() if occupancy else 1.0
            yield index, View(mark.id, label, xyxy, float(inside.mean()), float(visible))
