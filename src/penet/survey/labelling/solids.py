"""What stands in for an object that the cloud lacks: its mark laid flat, raised into a solid, or an ignored region."""

from collections import defaultdict
from dataclasses import dataclass, replace
from typing import Any, Literal

import numpy as np
import shapely

from penet.core.arrays import Floats
from penet.survey.cameras.camera import Flight
from penet.survey.clouds.occupancy import Occupancy
from penet.survey.clouds.voxels import tree_of
from penet.survey.isolation import surfaces
from penet.survey.isolation.ground import heights_above_ground
from penet.survey.isolation.sites import LEAST_POINTS, Site, within
from penet.survey.labelling.finding import Finding, views_of
from penet.survey.labelling.marks import Mark
from penet.survey.labelling.quality import ENOUGH_POINTS

STUMP = 0.6  # of its stated height; with less, the cloud lacks the object
USUAL_WIDTH = 1.0  # metres, of a point that is raised where nothing tells its width
# An ignored region errs on the large side. With nothing to go by, it holds a street tree or a lamp.
GUESSED_WIDTH = 5.0
GUESSED_HEIGHT = 10.0
SPARE = 1.25  # times the size of the others of its class
BUMP = 0.08  # metres by which a flat thing may stand out of the ground around it


@dataclass(frozen=True)
class StandIn:
    made: Literal["flat", "raised", "ignored"]
    height: float | None = None  # None if nothing states it
    width: float | None = None
    problem: str | None = None  # why it is only ignored


def stand_ins(
    findings: dict[Mark, Finding], heights: dict[Mark, float], widths: dict[Mark, float]
) -> dict[Mark, StandIn]:
    """For the marks whose object the cloud lacks. The others of a class tell what is usual for it."""
    classes = defaultdict(list)
    for mark in findings:
        classes[mark.name].append(mark)
    chosen = {}
    for marks in classes.values():
        sizes = [
            np.ptp(findings[mark].offsets, axis=0) for mark in marks if len(findings[mark].offsets) >= ENOUGH_POINTS
        ]
        found = sum(len(findings[mark].offsets) > 0 for mark in marks) / len(marks)
        usual = (SPARE * np.quantile(sizes, 0.9, axis=0)).round(1) if found >= 0.5 and sizes else None
        for mark in marks:
            finding, height, width = findings[mark], heights.get(mark), widths.get(mark)
            count, problem = len(finding.offsets), finding.facts.problem
            if finding.facts.made == "edited":
                continue
            if height is not None and finding.facts.density:
                if not height or not count or np.ptp(finding.offsets[:, 2]) < STUMP * height:
                    chosen[mark] = StandIn("raised" if height else "flat", height, width)
            elif finding.facts.is_bare and found <= 0.5:
                chosen[mark] = StandIn("flat")
            elif not count or (count < ENOUGH_POINTS and found < 0.5):
                if usual is not None:
                    height, width = height or float(usual[2]), width or 2 * float(usual[:2].max())
                chosen[mark] = StandIn("ignored", height, width, problem or "the cloud has only a scrap of it")
    return chosen


def build(stand_in: StandIn, site: Site, finding: Finding, flight: Flight, space: Occupancy) -> Finding:
    """The finding with the stand-in in place of whatever the cloud gave."""
    if stand_in.made == "ignored":
        facts = replace(finding.facts, problem=stand_in.problem, doubts={})
        return ignoring(
            replace(finding, facts=facts, offsets=finding.offsets[:0]), _guess(stand_in, site, space), flight
        )
    outline, doubts = site.shape, {}
    if isinstance(outline, shapely.Point):
        hole = surfaces.hole_at(site)
        width = stand_in.width or max(USUAL_WIDTH, 2 * _reach(hole, outline))
        outline = outline.buffer(width / 2)
        doubts = {} if stand_in.width else {f"its width is a guess, {width:.1f} m: give width=": 0.6}
    floor, bump = _floor(outline, site, space)
    if stand_in.height is None and bump > BUMP:
        doubts["laid flat, but the ground is raised there: give height="] = 0.7
    if len(finding.offsets) and stand_in.height:
        doubts[f"the cloud shows only {np.ptp(finding.offsets[:, 2]):.1f} m of its height"] = 0.75
    points = _prism(floor, 0, stand_in.height or 0)
    return Finding(
        replace(finding.facts, problem=None, made=stand_in.made, doubts=doubts),
        (points - finding.anchor).astype(np.float32),
        np.vstack([finding.removed, finding.offsets[:: 1 + len(finding.offsets) // 1000]]),
        finding.anchor,
        views_of(points, flight, space, finding.facts.density),
    )


def ignoring(finding: Finding, region: Floats, flight: Flight) -> Finding:
    """With an ignored region in every photo that has these points in its frame, whatever hides them."""
    return replace(finding, region=region, views=views_of(region, flight, None, 0) * (1, 1, 1, 1, 1, 1, 0))


def _guess(stand_in: StandIn, site: Site, space: Occupancy) -> Floats:
    if isinstance(site.shape, shapely.Point):
        hole = surfaces.hole_at(site) if len(site.points) >= LEAST_POINTS else np.zeros((0, 2))
        reach = max((stand_in.width or GUESSED_WIDTH) / 2, SPARE * _reach(hole, site.shape))
        outline = site.shape.buffer(reach + 0.5)
    else:
        outline = site.shape.buffer(0.5)
    floor, _ = _floor(outline, site, space)
    unsure = 0 if len(site.points) >= LEAST_POINTS else 2  # metres, of a level that is taken from elsewhere
    return _prism(floor[:: 1 + len(floor) // 150], -unsure, (stand_in.height or GUESSED_HEIGHT) + unsure)


def _reach(hole: Floats, point: Any) -> float:
    """Of most of a hole. It is smaller than the crown that made it, as some photos see in under that."""
    return float(np.quantile(np.linalg.norm(hole - point.coords[0], axis=1), 0.9)) if len(hole) else 0


def _floor(outline: Any, site: Site, space: Occupancy) -> tuple[Floats, float]:
    """Points on and in the outline, on the ground; and by how much the cloud stands out of that there."""
    step = max(outline.length / 100, outline.area**0.5 / 15)
    x1, y1, x2, y2 = outline.bounds
    grid = np.mgrid[x1 + step / 2 : x2 : step, y1 + step / 2 : y2 : step].reshape(2, -1).T
    plan = np.vstack([shapely.get_coordinates(outline.segmentize(step)), grid[within(outline, grid)]])
    if len(site.points) < LEAST_POINTS:
        return np.column_stack([plan, np.full(len(plan), space.level_near(plan.mean(0)))]), 0
    if (plane := surfaces.plane_under(replace(site, shape=outline, area=outline))) is not None:
        levels = (plan - outline.centroid.coords[0]) @ plane[:2] + plane[2]
        heights = site.points[:, 2] - (site.points[:, :2] - outline.centroid.coords[0]) @ plane[:2] - plane[2]
    else:
        heights = heights_above_ground(site.points, site.ground)[0]
        levels = (site.points[:, 2] - heights)[tree_of(site.points[:, :2]).query(plan)[1]]
    inside = within(outline, site.points) & (heights < 1)
    bump = (
        np.quantile(heights[inside], 0.95) - np.quantile(np.abs(heights[~inside]), 0.5) * 2.5
        if 0 < inside.sum() < len(inside)
        else 0
    )
    return np.column_stack([plan, levels]), float(bump)


def _prism(floor: Floats, low: float, high: float) -> Floats:
    levels = np.linspace(low, high, min(int(np.ceil((high - low) / 0.4)), 30) + 1)
    return np.asarray((floor + levels[:, None, None] * (0, 0, 1)).reshape(-1, 3))
