"""One mark's object and its views. Each is cached on its own, so moving one mark redoes one object."""

import io
import json
from dataclasses import asdict, dataclass, field
from typing import Any, Literal

import numpy as np
import shapely

from penet.core import cache
from penet.core.arrays import Floats
from penet.survey.cameras.camera import Flight
from penet.survey.clouds.occupancy import Occupancy, Sight
from penet.survey.clouds.scan import Scan
from penet.survey.clouds.voxels import thinned, tree_of
from penet.survey.isolation import auto, paper
from penet.survey.isolation.ground import plan_density
from penet.survey.isolation.sites import MARGIN, Flat, Isolated, NotFound, Site, enough, within
from penet.survey.labelling.marks import Mark
from penet.survey.labelling.views import samples_of, views_in

TOWER, ARMS = 20.0, 0.3  # metres; the arms of anything higher are sought this share of its height from the mark
SHOWN = 6000  # of the points that were removed, for the report
Made = Literal["cloud", "edited", "flat", "raised"]


@dataclass(frozen=True)
class Facts:
    problem: str | None = None  # why there is no object
    density: float = 0  # of the cloud around it, in points a square metre
    made: Made = "cloud"
    doubts: dict[str, float] = field(default_factory=dict)  # as in `Isolated`
    is_bare: bool = False  # the cloud shows an unbroken surface in its polygon, with nothing on it


@dataclass(frozen=True, eq=False)
class Finding:
    facts: Facts
    offsets: Floats  # of its points from `anchor`
    removed: Floats  # the same for a sample of the others
    anchor: Floats
    views: Floats = field(default_factory=lambda: np.zeros((0, 7)))  # camera, xyxy, share in frame, visible share
    region: Floats = field(default_factory=lambda: np.zeros((0, 3)))  # with no labels: the space that is ignored

    @property
    def points(self) -> Floats:
        return self.anchor + self.offsets

    def to_bytes(self) -> bytes:
        content = io.BytesIO()
        content.write(json.dumps(asdict(self.facts)).encode() + b"\n")
        for array in (self.offsets, self.removed, self.anchor, self.views, self.region):
            np.save(content, array)
        return content.getvalue()

    @classmethod
    def from_bytes(cls, saved: bytes) -> Finding:
        content = io.BytesIO(saved)
        return cls(Facts(**json.loads(content.readline())), *(np.load(content) for _ in range(5)))


@dataclass(frozen=True, eq=False)
class Request:
    mark: Mark
    area: Any  # where its object is sought
    neighbours: list[Any]
    edited: Floats | None  # the user's own points for it

    @property
    def surroundings(self) -> Any:
        return self.area.buffer(MARGIN)

    def key(self, *context: object) -> str:
        return cache.key(
            "finding", *context, self.edited, *shapely.to_wkb([self.mark.shape, self.area, *self.neighbours])
        )


def search_area(mark: Mark, radius: float, space: Occupancy | None = None) -> Any:
    """A point's radius grows under a tower, if `space` is given to show one."""
    if not mark.is_point:
        return mark.shape
    if space is not None:
        levels = np.unique(space.within(np.array(mark.shape.buffer(2).bounds)).solid().corners()[:, 2])
        height = max(
            (np.ptp(run) for run in np.split(levels, np.flatnonzero(np.diff(levels) > 6) + 1) if len(run)), default=0
        )
        radius = max(radius, ARMS * float(height)) if height > TOWER + 2 else radius
    return mark.shape.buffer(radius)


def site_of(request: Request, scan: Scan) -> Site:
    points, ground = scan.points_in(np.array(request.surroundings.bounds))
    near = within(request.surroundings, points)
    classed = ground[near] if ground.any() else None

    def beyond(shape: Any) -> Floats:
        voxels = scan.space.within(np.array(shape.bounds)).points()
        return voxels[within(shape, voxels)]

    return Site(points.T.compress(near, 1).T, request.mark.shape, request.area, classed, request.neighbours, beyond)


def find(request: Request, method: str, scan: Scan, flight: Flight) -> Finding:
    site = site_of(request, scan)
    points = site.points
    anchor = np.r_[request.mark.shape.centroid.coords[0], np.median(points[::50, 2]) if len(points) else 0].round()
    density = plan_density(points) if len(points) else 0
    try:
        if request.edited is None:
            enough(points, "the cloud has no points here")
            found = (auto if method == "auto" else paper).isolate(site)
        else:
            found = Isolated(enough(request.edited, "its edited file has too few points"))
    except NotFound as error:
        facts = Facts(str(error), density, is_bare=isinstance(error, Flat))
        return Finding(facts, np.zeros((0, 3)), _removed(points, points[:0], anchor), anchor)
    facts = Facts(None, density, "cloud" if request.edited is None else "edited", found.doubts)
    views = views_of(found.points, flight, scan.space if method == "auto" else None, density)
    return Finding(
        facts, (found.points - anchor).astype(np.float32), _removed(points, found.points, anchor), anchor, views
    )


def _removed(points: Floats, kept: Floats, anchor: Floats) -> Floats:
    sample = thinned(points[:: 1 + len(points) // (5 * SHOWN)], 0.2)
    sample = sample[:: 1 + len(sample) // SHOWN]
    if len(kept):
        sample = sample[np.isinf(tree_of(kept).query(sample, distance_upper_bound=0.15)[0])]
    return (sample - anchor).astype(np.float32)


def sight_of(even: Floats, points: Floats, eyes: Floats, space: Occupancy, density: float) -> Sight:
    """At 1.6 spacings a voxel, under a tenth of a randomly sampled surface's voxels are empty."""
    return Sight(space, np.vstack([even, thinned(points, 0.2)]), eyes, 1.6 / max(density, 1) ** 0.5)


def views_of(points: Floats, flight: Flight, space: Occupancy | None, density: float) -> Floats:
    even, outline = samples_of(points)
    facing = flight.facing(outline)
    sight = None if space is None else sight_of(even, points, flight.positions[facing], space, density)
    views = views_in([flight.cameras[index] for index in facing], outline, even, sight)
    views[:, 0] = np.take(facing, views[:, 0].astype(int))
    return views
