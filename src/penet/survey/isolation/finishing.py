"""From the points that were kept to the whole object."""

import numpy as np
import shapely

from penet.core.arrays import Floats
from penet.survey.clouds.voxels import tree_of
from penet.survey.isolation.raised import Raised
from penet.survey.isolation.sites import Isolated, Site, enough, within

LEAST_NOISE = 0.012  # metres; less does not show in a box
FOOT = 0.5  # metres of its lowest part that are carried down to the ground
CUT = "may go on beyond radius="
LONGEST_GAP = 2.0  # metres of its height with no points


def finished(found: Raised, doubts: dict[str, float], extra: Floats | None = None) -> Isolated:
    """Take the cloud's noise out of the object's outline, and give back the foot that went with the ground."""
    points = _sharpened(enough(found.points, "nothing stands at the mark"), found.noise)
    lowest = found.heights < found.heights.min() + max(FOOT, found.link)
    ground = (found.points[:, 2] - found.heights)[lowest]
    foot = np.column_stack([points[lowest, :2], ground.clip(*np.quantile(ground, [0.15, 0.85]))])  # not into a pit
    gap = float(np.diff(np.sort(np.r_[0, found.heights])).max())
    doubts = doubts | {
        f"no points along {gap:.1f} m of its height": 0.75 if gap > LONGEST_GAP else 1,
    }
    return Isolated(
        np.vstack([points, foot] + ([] if extra is None else [extra])),
        {reason: float(factor) for reason, factor in doubts.items() if factor < 1},
    )


def _sharpened(points: Floats, noise: float) -> Floats:
    """Move each point to the middle of those around it. Noise would otherwise widen every box by its far tail."""
    if noise < LEAST_NOISE:
        return points
    most = min(len(points), 24 if noise > 0.05 else 8)
    distances, indices = tree_of(points).query(points, most, distance_upper_bound=4 * noise)
    near = np.isfinite(distances)
    return np.asarray((points.take(indices, 0, mode="clip") * near[..., None]).sum(1) / near.sum(1)[:, None])


def is_cut(found: Raised, site: Site) -> bool:
    """Whether it reaches the edge of the area around a point."""
    return isinstance(site.shape, shapely.Point) and not within(site.area.buffer(-found.link / 2), found.points).all()
