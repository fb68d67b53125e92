"""Frames of coordinates: a CRS with its units and height datum, and the way from one frame to another."""

from dataclasses import dataclass, replace
from functools import lru_cache

import numpy as np
from pyproj import CRS, Proj, Transformer
from pyproj.crs import GeographicCRS, ProjectedCRS
from pyproj.crs.coordinate_operation import UTMConversion
from pyproj.exceptions import CRSError

from penet.core.arrays import Floats
from penet.core.errors import UserError

FOOT = 0.3048
WORST_SCALE = 0.01  # a projection that is further from true scale, such as Web Mercator, is not worked in


@dataclass(frozen=True)
class Frame:
    """How to read x, y and z. x is always east, or longitude. The default states nothing."""

    crs: CRS | None = None  # projected or geographic, without heights; None for a local frame
    unit: float | None = None  # metres in a unit of x and y
    z_unit: float | None = None  # by default that of x and y
    heights: CRS | None = None  # a vertical CRS, or a 3D one for heights above its ellipsoid
    origin: tuple[float, ...] = (0, 0, 0)  # added to the coordinates first
    cartesian: str | None = None  # the PROJ steps from longitude, latitude and height to earth-fixed axes

    @property
    def is_stated(self) -> bool:
        return self.crs is not None or self.unit is not None

    @property
    def is_map(self) -> bool:
        """Whether x and y are lengths on a level plane."""
        return self.crs is None or (self.crs.is_projected and not self.cartesian)

    @property
    def name(self) -> str:
        return self.crs.name if self.crs else "a local frame"

    @property
    def scales(self) -> Floats:
        """From the coordinates to metres. Degrees stay as they are."""
        return np.array([self.unit or 1, self.unit or 1, self.z_unit or self.unit or 1])

    def __repr__(self) -> str:
        """Complete and quick, for cache keys."""
        return repr([value.srs if isinstance(value, CRS) else value for value in vars(self).values()])

    def in_metres(self) -> Frame:
        return Frame(self.crs, 1, 1, self.heights)

    def geocentric(self) -> Frame:
        """Axes through the middle of this frame's own ellipsoid."""
        return Frame(_geodetic(self), heights=self.heights, cartesian=f"+step +proj=cart {_ellipsoid(self)}")

    def map_at(self, point: Floats) -> Frame:
        """This frame if it is a map that is true to scale at `point`, else the UTM zone there on the same datum."""
        if self.crs is None:
            return replace(self, origin=(0, 0, 0))
        east, north, _ = convert(point[None], self, Frame(_geodetic(self)))[0]
        if not (abs(east) <= 360 and abs(north) <= 90):
            raise UserError(
                f"{point[0]:.1f}, {point[1]:.1f} is no place in {self.name}. Check the CRS, or set cloud_crs=."
            )
        if self.is_map and abs(Proj(self.crs).get_factors(east, north).meridional_scale - 1) < WORST_SCALE:
            return replace(self, origin=(0, 0, 0))
        zone = UTMConversion(str(int((east + 180) // 6 % 60) + 1), "N" if north >= 0 else "S")
        crs = ProjectedCRS(zone, f"{_geodetic(self).name} / {zone.name}", geodetic_crs=_geodetic(self))
        return Frame(CRS(crs), 1, self.z_unit, self.heights)


WGS84 = Frame(CRS.from_epsg(4326))


def east_north_up(longitude: float, latitude: float, height: float) -> Frame:
    """Axes that touch WGS 84 at one place."""
    world = WGS84.geocentric()
    place = f"+lon_0={float(longitude)} +lat_0={float(latitude)} +h_0={float(height)} {_ellipsoid(world)}"
    return replace(world, cartesian=f"{world.cartesian} +step +proj=topocentric {place}")


def parse_frame(definition: str | CRS | None, source: object) -> Frame:
    """Anything that PROJ reads, or `feet` for a local frame in feet."""
    if definition == "feet":
        return Frame(unit=FOOT)
    try:
        return _frame(CRS.from_user_input(definition)) if definition else Frame()
    except CRSError:
        raise UserError(f"{source} names a CRS that cannot be read: {definition!s:.60}. Correct it.") from None


def _frame(crs: CRS) -> Frame:
    plane, *rest = crs.sub_crs_list or [crs]
    if plane.is_vertical:
        return Frame(z_unit=plane.axis_info[0].unit_conversion_factor, heights=_registered(plane))
    if plane.is_geocentric:
        world = CRS(GeographicCRS(plane.name, plane.datum))
        return Frame(world, heights=world.to_3d()).geocentric()
    units = [axis.unit_conversion_factor for part in (plane, *rest) for axis in part.axis_info]
    unit, z_unit = None if plane.is_geographic else units[0], units[2] if len(units) > 2 else None
    if plane.is_engineering:
        return Frame(None, unit, z_unit)
    heights = _registered(rest[0]) if rest else plane if z_unit else None
    return Frame(_registered(plane).to_2d(), unit, z_unit, heights)


def _registered(crs: CRS) -> CRS:
    """EPSG's own definition where one is named: some tools' WKT for it confuses PROJ."""
    identifier = ((crs.is_bound and crs.source_crs) or crs).to_json_dict().get("id", {})
    try:
        return CRS.from_epsg(identifier["code"]) if identifier.get("authority") == "EPSG" else crs
    except CRSError:  # a user-defined code
        return crs


def _geodetic(frame: Frame) -> CRS:
    assert frame.crs and frame.crs.geodetic_crs
    return frame.crs.geodetic_crs


def _ellipsoid(frame: Frame) -> str:
    ellipsoid = _geodetic(frame).get_geod()
    assert ellipsoid
    return f"+a={ellipsoid.a} +b={ellipsoid.b}"


def convert(points: Floats, source: Frame, target: Frame) -> Floats:
    """(N, 3) points in the target frame. Heights keep their datum. A local frame is taken to be the other one."""
    if any(source.origin) or (source.scales != 1).any():
        points = (points + source.origin) * source.scales
    if source.crs and target.crs and (source.cartesian or source.crs != target.crs):
        x, y, z = points.T
        if source.cartesian:
            x, y, z = _pipeline(source.cartesian).transform(x, y, z, direction="INVERSE")
        x, y = _between(source.crs, target.crs).transform(x / _native(source.crs), y / _native(source.crs))
        points = np.column_stack([x * _native(target.crs), y * _native(target.crs), z])
    return points if (target.scales == 1).all() else points / target.scales


def _native(crs: CRS) -> float:
    return 1 if crs.is_geographic else crs.axis_info[0].unit_conversion_factor


@lru_cache
def _pipeline(steps: str) -> Transformer:
    return Transformer.from_pipeline(f"+proj=pipeline {steps}")


@lru_cache
def _between(source: CRS, target: CRS) -> Transformer:
    return Transformer.from_crs(source, target, always_xy=True)


def datum_error(point: Floats, source: Frame, target: Frame) -> float:
    """Metres by which PROJ may misplace `point` when it changes datum. 0 if the two datums coincide."""
    if not source.crs or not target.crs or source.crs == target.crs:
        return 0
    before, after = (convert(point[None], source, Frame(_geodetic(frame)))[0, :2] for frame in (source, target))
    if not np.isfinite([before, after]).all():
        return 0  # no place at all, which shows elsewhere
    if np.abs(before - after).max() < 1e-7:  # degrees: a centimetre
        one, other = (frame.crs.ellipsoid.semi_major_metre for frame in (source, target))  # type: ignore[union-attr]
        return 0 if abs(one - other) < 1 else np.inf
    change = _between(_geodetic(source), _geodetic(target))
    change.transform(*before)
    return max(0, change.get_last_used_operation().accuracy)
