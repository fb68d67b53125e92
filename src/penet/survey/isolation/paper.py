"""The paper's steps: cloth simulation for the ground, and Open3D's two filters for outliers."""

import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import CSF
import numpy as np
from threadpoolctl import threadpool_limits

from penet.core.arrays import Floats, Mask
from penet.core.errors import UserError
from penet.survey.clouds.voxels import spacing, thinned
from penet.survey.isolation.sites import Isolated, Site, enough, within

CLOTH = 0.5  # metres between the cloth's particles
CLOTH_TOLERANCE = 0.5  # metres from the cloth within which a point is ground
NEIGHBOURS, DEVIATIONS = 20, 2.0  # the statistical filter
LEAST_NEIGHBOURS, REACH = 2, 5.0  # the radius filter: this many others within this many point spacings


def isolate(site: Site) -> Isolated:
    """Clip, remove the ground, remove outliers. Wires and vegetation in the area stay."""
    points = site.points[~on_cloth(site.points) & within(site.area, site.points)]
    points = enough(thinned(points, 0.01), "nothing stands above the ground")
    inliers = _open3d(points).remove_statistical_outlier(NEIGHBOURS, DEVIATIONS)[1]
    points = enough(points[_mask(inliers, len(points))], "only noise stands above the ground")
    inliers = _open3d(points).remove_radius_outlier(LEAST_NEIGHBOURS, REACH * spacing(points))[1]
    return Isolated(enough(points[_mask(inliers, len(points))], "only noise stands above the ground"))


def on_cloth(points: Floats) -> Mask:
    """Which points lie near a cloth that is pressed against the cloud from below."""
    cloth = CSF.CSF()
    cloth.params.cloth_resolution, cloth.params.class_threshold = CLOTH, CLOTH_TOLERANCE
    cloth.params.bSloopSmooth = False  # it would lift the cloth into cars and bushes
    cloth.setPointCloud(points - points.min(0))
    ground, rest = CSF.VecInt(), CSF.VecInt()
    with _silenced(), threadpool_limits(1, "openmp"):  # its threads race, and the result would vary
        cloth.do_filtering(ground, rest, False)  # True would write a file to the working folder
    return _mask(ground, len(points))


def _mask(indices: Any, count: int) -> Mask:
    mask = np.zeros(count, bool)
    mask[np.fromiter(indices, int, len(indices))] = True
    return mask


def _open3d(points: Floats) -> Any:
    try:
        import open3d  # here, because it takes a second and needs system libraries
    except (ImportError, OSError) as error:
        raise UserError(f"Open3D cannot be loaded: {error}. Run `make setup`, or see docs/install.md.") from error
    return open3d.geometry.PointCloud(open3d.utility.Vector3dVector(points - points[0]))


@contextmanager
def _silenced() -> Iterator[None]:
    """The cloth library prints its progress from C++."""
    sys.stdout.flush()
    saved, null = os.dup(1), os.open(os.devnull, os.O_WRONLY)
    try:
        os.dup2(null, 1)
        yield
    finally:
        os.dup2(saved, 1)
        os.close(saved)
        os.close(null)
