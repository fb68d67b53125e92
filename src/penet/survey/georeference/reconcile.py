"""Bringing the cloud and the cameras into one frame in metres, or saying why they do not fit."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np
from pyproj import CRS, Transformer
from pyproj.crs import CompoundCRS
from pyproj.exceptions import ProjError

from penet.core.arrays import Floats
from penet.core.errors import UserError
from penet.geo.frames import Frame, check_datums, convert, parse_frame
from penet.survey.cameras.camera import Camera, Mapping, moved
from penet.survey.cameras.project import Project
from penet.survey.clouds import Tile, find_tiles
from penet.survey.clouds.scan import Scan
from penet.survey.georeference.settings import Georeference

FURTHEST = 5000.0  # metres between the cloud and the nearest camera
SEEN = 300.0  # metres around the cameras that count as the site, where there is no cloud
LARGEST_CLOUD = (1e6, 1e6, 16e3)  # metres: what the grid of its voxels can hold


@dataclass(frozen=True, eq=False)
class Reconciled:
    frame: Frame  # the cloud's, in its own units, if that is a map; everything below is in its metres
    tiles: list[Tile]  # each with its frame filled in
    bounds: Floats  # the cloud's lowest and highest corner
    cameras: list[Camera]
    doubt: str | None  # why their heights cannot be compared
    datum_shift: str | None = None  # those that the user accepts
    notes: Sequence[str] = ()
    photos: Path | None = None  # these three as in `Project`
    ties: Floats = field(default_factory=lambda: np.zeros((0, 3)))
    accuracy: float = 0

    @property
    def metres(self) -> Frame:
        return self.frame.in_metres()

    def scan(self) -> Scan:
        """Commands that open the same cloud share its cached pass."""
        return Scan(self.tiles, self.metres, self.bounds.mean(0).round())


def open_survey(project: Project, cloud: Path | None, settings: Georeference) -> Reconciled:
    """With no cloud, the frame is the cameras' own, and `cloud_crs` stands in where they state none."""
    stated = parse_frame(settings.cloud_crs, "cloud_crs")
    # In a drone's photos the view points down, and so does the way from a photo's top to its bottom.
    if not project.frame.crs and np.median([camera.rotation[1:, 2].sum() for camera in project.cameras]) > 0.5:
        raise UserError(f"In cameras={settings.cameras}, z points down. Align the model and its cloud with z up.")
    if cloud:
        tiles = [replace(tile, frame=stated) if settings.cloud_crs else tile for tile in find_tiles(cloud)]
        return reconcile(project, tiles, settings)
    own = project.frame if project.frame.crs or not settings.cloud_crs else stated
    positions = np.array([camera.position for camera in project.cameras])
    wanted = stated if stated.crs else project.exported or own
    frame = wanted.map_at(convert(positions[:1], own, wanted)[0])
    return _placed(project, own, frame, [], None, settings)


def _placed(
    project: Project, own: Frame, frame: Frame, tiles: list[Tile], bounds: Floats | None, settings: Georeference
) -> Reconciled:
    """With the project taken from its `own` frame to the survey's."""
    cameras = project.cameras
    metres = frame.in_metres()
    check_datums(cameras[0].position, own, metres, settings.datum_shift, "The cameras are")
    if settings.height_offset is None and settings.camera_offset is None:
        lift, doubt = _between_heights(own.heights, metres, convert(cameras[0].position[None], own, metres)[0])
    else:
        offset = np.add(settings.camera_offset or 0, (0, 0, settings.height_offset or 0))
        lift, doubt = lambda points: points + offset, None

    def place(points: Floats) -> Floats:
        return lift(convert(points, own, metres))

    cameras = moved(cameras, place)
    ties = place(project.ties) if len(project.ties) else project.ties
    if bounds is None:
        positions = np.array([camera.position for camera in cameras])
        bounds = np.array([positions.min(0) - SEEN, positions.max(0) + SEEN])
    return Reconciled(
        frame,
        tiles,
        bounds,
        cameras,
        doubt,
        settings.datum_shift,
        project.notes,
        project.photos,
        ties,
        project.accuracy,
    )


def reconcile(project: Project, tiles: list[Tile], settings: Georeference) -> Reconciled:
    tiles = [replace(tile, frame=_cloud_frame(tile, project)) for tile in tiles]
    frame = tiles[0].frame.map_at(tiles[0].bounds.mean(0))
    metres, own = frame.in_metres(), _camera_frame(project.frame, tiles[0])
    corners = np.vstack([convert(_corners(tile.bounds), tile.frame, metres) for tile in tiles])
    bounds = np.array([corners.min(0), corners.max(0)])
    if (np.ptp(bounds, axis=0) > LARGEST_CLOUD).any():
        raise UserError(
            f"The cloud {tiles[0].path} spans over 1,000 km, or 16 km in height. Remove its stray points or tiles."
        )
    positions = np.array([camera.position for camera in project.cameras])
    _check_nearness(convert(positions, own, metres), bounds, own, tiles[0].frame)
    return _placed(project, own, frame, tiles, bounds, settings)


def _corners(bounds: Floats) -> Floats:
    return np.stack(np.meshgrid(*bounds.T), -1).reshape(-1, 3)


def _cloud_frame(tile: Tile, project: Project) -> Frame:
    """A cloud that names no CRS is in one of the frames that the cameras' tool writes: the one that fits."""
    if tile.frame.crs:
        return tile.frame
    positions = np.array([camera.position for camera in project.cameras])
    written = project.exported or project.frame
    plane = project.frame.map_at(positions[0])
    likely = [written, project.frame, plane] if project.frame.crs else [written]
    if project.offset is not None:
        likely.append(replace(written, origin=tuple(project.offset.tolist())))
    if tile.frame.unit:  # a local frame in the cameras' file may only be a default
        likely = [replace(frame, unit=tile.frame.unit, z_unit=tile.frame.z_unit) for frame in likely if frame.is_map]
    if not likely:
        likely = [replace(plane, unit=tile.frame.unit, z_unit=tile.frame.z_unit)]
    metres = plane.in_metres()
    cameras = convert(positions, project.frame if project.frame.is_stated else likely[0], metres)
    middles = [convert(tile.bounds.mean(0)[None], frame, metres)[0, :2] for frame in likely]
    distances = np.nan_to_num([np.linalg.norm(cameras[:, :2] - middle, axis=1).min() for middle in middles], nan=np.inf)
    return likely[int(np.argmin(distances))]


def _camera_frame(stated: Frame, cloud: Tile) -> Frame:
    """Cameras that name no CRS share the cloud's. A pose has one unit for all three axes."""
    if stated.crs:
        return stated
    if not cloud.frame.is_map:
        raise UserError(
            f"{cloud.path} is in {cloud.frame.name}, which is no map, and the cameras state no CRS. "
            "Export the cloud in the cameras' coordinates."
        )
    return Frame(cloud.frame.crs, stated.unit or cloud.frame.unit, stated.z_unit)


def _check_nearness(positions: Floats, bounds: Floats, cameras: Frame, cloud: Frame) -> None:
    def distance(plan: Floats) -> float:
        return float(np.linalg.norm(plan - plan.clip(*bounds[:, :2]), axis=1).min())

    if np.isfinite(positions).all() and distance(positions[:, :2]) < FURTHEST:
        return
    (x, y), (east, north) = positions[0, :2], bounds.mean(0)[:2]
    swapped = distance(positions[:, 1::-1]) < FURTHEST
    raise UserError(
        f"The cameras ({cameras.name}) lie near {x:.0f}, {y:.0f} m, far from the cloud ({cloud.name}) at "
        f"{east:.0f}, {north:.0f} m. "
        + (
            "One has x and y swapped: export both with x east."
            if swapped
            else "Check that both come from one project, or state the cloud's CRS and unit with cloud_crs=."
        )
    )


def _between_heights(heights: CRS | None, cloud: Frame, middle: Floats) -> tuple[Mapping, str | None]:
    """From the cameras' height datum to the cloud's, and the obstacle if there is no way."""
    if not heights or not cloud.heights or not cloud.crs or _datum(heights) == _datum(cloud.heights):
        return lambda points: points, None
    plane, globe = cloud.crs, Frame(cloud.crs.geodetic_crs)
    start, end = (
        CompoundCRS("", [globe.crs, h]) if h.is_vertical else (h.geodetic_crs or h).to_3d()
        for h in (heights, cloud.heights)
    )
    source, target = (crs.axis_info[2].unit_conversion_factor for crs in (start, end))
    try:
        change = Transformer.from_crs(start, end, always_xy=True, allow_ballpark=False)

        def lift(points: Floats) -> Floats:
            east, north, z = convert(points, cloud, globe).T
            return np.column_stack(
                [points[:, :2], change.transform(east, north, z / source, errcheck=True)[2] * target]
            )

        lift(middle[None])
    except ProjError:
        return lambda points: points, (
            f"The cameras' heights are on {_datum(heights)} and the survey's on {_datum(cloud.heights)}, "
            f"and PROJ has no grid between them in {plane.name}."
        )
    return lift, None


def _datum(heights: CRS) -> str:
    plain = (heights.is_bound and heights.source_crs) or heights
    if heights.is_vertical:
        return plain.datum.name if plain.datum else plain.name
    return f"the {plain.ellipsoid.name if plain.ellipsoid else ''} ellipsoid"


def posed(site: Reconciled) -> list[Camera]:
    """The cameras that are exact enough for labels. Tags alone put a box metres off."""
    if not (cameras := [camera for camera in site.cameras if not camera.guess]):
        raise UserError(
            f"The photos in {site.photos} do not match one another, and their tags alone are too rough for labels. "
            "Give photos that overlap by 60% or more, or the cameras of a photogrammetry project."
        )
    return cameras
