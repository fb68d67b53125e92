"""A survey's cameras and its ground, on one height datum."""

from dataclasses import replace
from pathlib import Path

import numpy as np

from penet.survey.cameras.photos import Matched
from penet.survey.georeference.alignment import Aligned, align, by_take_off, height_error
from penet.survey.georeference.reconcile import Reconciled
from penet.survey.georeference.settings import Georeference
from penet.survey.locating import surfaces
from penet.survey.locating.located import Located
from penet.survey.locating.objects import IN_THE_AIR, KNOWN, SURE_VIEWS, UNDER_THE_GROUND
from penet.survey.locating.terrain import Surface, Terrain


def on_terrain(
    matched: Matched, site: Reconciled, raster: Path | None, settings: Georeference
) -> tuple[Aligned, Terrain]:
    """From all that there is: the cloud, the raster, the matched points and the height of take-off."""
    terrain, fit = Terrain(), Aligned(matched.cameras, site.ties, [])
    model = surfaces.of_raster(raster, matched.cameras, site.frame) if raster else None
    if site.tiles:
        scan = site.scan()
        scan.gather(np.zeros((0, 4)))
        fit = align(matched, scan, site, settings)
        terrain = Terrain(space=scan.space).plus(surfaces.of_cloud(scan.space, fit.cameras))
    elif site.doubt:
        raise height_error(site.doubt)
    elif model and site.photos and settings.height_offset is None and settings.camera_offset is None:
        fit = _onto(model, fit)
    return fit, terrain.plus(model).plus(surfaces.of_ties(fit.ties)).plus(surfaces.of_take_off(fit.cameras))


def _onto(model: Surface, fit: Aligned) -> Aligned:
    """GPS heights are often tens of metres off any datum."""
    if own := surfaces.of_ties(fit.ties):
        level, _, sigma = model.at(own.points[:, :2])
        if (is_known := sigma < KNOWN).any():
            rise = np.array([0, 0, np.median((level - own.points[:, 2])[is_known])])
            cameras = [replace(camera, position=camera.position + rise) for camera in fit.cameras]
            return Aligned(
                cameras, fit.ties + rise, [f"The cameras were moved {rise[2]:+.1f} m up to fit the terrain."]
            )
    if all(camera.guess for camera in fit.cameras):
        return by_take_off(fit.cameras, lambda place: float(model.at(place[None])[0, 0]))
    return fit


def check_heights(objects: list[Located], terrain: Terrain, settings: Georeference) -> None:
    """Refuse if most of what many photos agree on is off the ground: then the ground is wrong, not the objects."""
    agreed = [found for found in objects if len(found.views) >= SURE_VIEWS]
    feet = [found.foot for found in agreed if found.rejected in (UNDER_THE_GROUND, IN_THE_AIR)]
    if len(feet) >= max(3, 0.6 * len(agreed)) and settings.height_offset is None and settings.camera_offset is None:
        below = np.median(terrain.measured().at(np.array(feet)).level - np.array(feet)[:, 2])
        raise height_error(
            f"Most objects would be {abs(below):.1f} m {'under' if below > 0 else 'above'} the ground, so it and the "
            "cameras seem to have different height datums."
        )
