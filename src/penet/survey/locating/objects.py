"""Located objects: what each is, where it stands, and whether to believe it."""

from dataclasses import dataclass, replace

import numpy as np

from penet.core.arrays import Floats, Ints
from penet.core.boxes import areas, grown
from penet.survey.clouds.scan import Scan
from penet.survey.isolation.ground import heights_above_ground
from penet.survey.locating.hulls import fit_hulls
from penet.survey.locating.sightings import Sightings
from penet.survey.locating.tracks import LEAST_SHARE, Track, Tracker

SLENDER = 1.25  # an object this many times as high as long stands on its lowest corners, not on its middle
SURE_VIEWS = 5
GROUND_RADIUS = 4.0  # metres of cloud around an object, from which the ground is taken


@dataclass(frozen=True, eq=False)
class Located:
    label: int
    foot: Floats
    height: float
    footprint: tuple[float, float, float] | None  # length, width, and degrees from north; None for a slender object
    score: float
    uncertainty: float  # metres in plan, as a standard deviation
    views: Ints  # its detections, the best first
    flags: tuple[str, ...]
    rejected: str | None


def locate(seen: Sightings, least_views: int) -> list[Located]:
    tracker = Tracker(seen)
    if not (tracks := tracker.tracks()):
        return []
    hulls = zip(tracks, *fit_hulls(seen, tracks), strict=True)
    objects = [_judged(seen, one, corners, held, tracker.chances(one), least_views) for one, corners, held in hulls]
    # Close to the cameras few photos overlap, so there a chance meeting of rays has nothing to contradict it.
    ranges = np.array([np.linalg.norm(seen.origins[t.members] - t.centre, axis=1).mean() for t in tracks])
    sure = np.array([len(found.views) >= SURE_VIEWS and not found.rejected for found in objects])
    near = ~sure & (ranges < 0.8 * np.quantile(ranges[sure], 0.1)) if sure.sum() >= 3 else np.zeros_like(sure)
    reason = "few photos show it, and it would be much nearer to them than the other objects are"
    return [replace(o, rejected=o.rejected or reason) if doubt else o for o, doubt in zip(objects, near, strict=True)]


def _judged(seen: Sightings, track: Track, corners: Floats, held: Floats, chances: int, least_views: int) -> Located:
    boxes, count = seen.boxes[track.members], len(track.members)
    foot, height, footprint = _stance(corners, held)
    uncertainty = float(np.sqrt(np.trace(track.covariance[:2, :2]) * max(1, track.disagreement)))
    rejections = {
        f"only {count} of the {chances} photos that have it in frame show it": count < min(least_views, chances)
        or count < LEAST_SHARE * chances
        or (count == 2 and chances > 2),
        "its views are too alike to fix its place": uncertainty > 0.5 * track.size,
    }
    flags = {
        "few views": count < 4,
        "missed in most photos": count < 0.4 * chances,
        "views disagree": track.disagreement > 2.5,
        "uncertain place": uncertainty > max(1, 0.15 * track.size),
    }
    merit = boxes.confidence * areas(boxes.xyxy) ** 0.25 * np.where(seen.cut[track.members].any(1), 0.1, 1)
    return Located(
        label=int(np.bincount(boxes.labels, boxes.confidence).argmax()),
        foot=track.centre + foot,
        height=height,
        footprint=footprint,
        score=float(boxes.confidence.mean()),
        uncertainty=uncertainty,
        views=track.members[np.argsort(-merit, kind="stable")],
        flags=tuple(flag for flag, raised in flags.items() if raised),
        rejected=next((reason for reason, holds in rejections.items() if holds), None),
    )


def _stance(corners: Floats, held: Floats) -> tuple[Floats, float, tuple[float, float, float] | None]:
    """The foot, the height and the footprint."""
    corners, held = (corners[held > 0.5], held[held > 0.5]) if (held > 0.5).sum() > 1 else (corners, held + 1)
    bottom, height = corners[:, 2].min(), float(np.ptp(corners[:, 2]))
    plan = corners[:, :2] - corners[:, :2].mean(0)
    axes = np.linalg.eigh(plan.T @ plan)[1][:, ::-1]
    along = corners[:, :2] @ axes
    length, width = np.ptp(along, axis=0).tolist()
    low = corners[:, 2] <= bottom + 0.15 * height
    level = np.average(corners[low], 0, held[low])
    if height >= SLENDER * length:
        return level, height + bottom - level[2], None
    heading = float(np.degrees(np.arctan2(*axes[:, 0])) % 180)
    return (
        np.r_[axes @ (along.min(0) + along.max(0)) / 2, level[2]],
        height + bottom - level[2],
        (length, width, heading),
    )


def grounded(objects: list[Located], scan: Scan) -> list[Located]:
    """Checked against the cloud. A foot near the ground is put on it."""
    wanted = [index for index, found in enumerate(objects) if not found.rejected]
    radii = [GROUND_RADIUS + min((objects[index].footprint or [0])[0], 100) / 2 for index in wanted]
    feet = np.reshape([objects[index].foot[:2] for index in wanted], (-1, 2))
    scan.gather(boxes := grown(np.tile(feet, 2), np.reshape(radii, (-1, 1))))
    checked = {index: _grounded(objects[index], *scan.points_in(box)) for index, box in zip(wanted, boxes, strict=True)}
    return [checked.get(index, found) for index, found in enumerate(objects)]


def _grounded(found: Located, points: Floats, classified: np.ndarray) -> Located:
    away = np.linalg.norm(points[:, :2] - found.foot[:2], axis=1)
    near = away < 1 + (found.footprint or [0])[0] / 2
    if near.sum() < 5:
        return replace(found, flags=(*found.flags, "outside the cloud"))
    heights = heights_above_ground(points, classified if classified.any() else None)[0]
    ground, top = float(np.median((points[:, 2] - heights)[near])), found.foot[2] + found.height
    slack = 1 + 0.5 * max(found.height, (found.footprint or [0])[0] / 2) + 3 * found.uncertainty
    if not (near & (points[:, 2] > found.foot[2] - slack) & (points[:, 2] < top + slack)).any():
        return replace(found, rejected="the cloud has nothing there: its views meet in the air or under the ground")
    if abs(found.foot[2] - ground) > slack or top <= ground:
        return replace(found, flags=(*found.flags, "not on the ground"))
    return replace(found, foot=np.r_[found.foot[:2], ground], height=top - ground)
