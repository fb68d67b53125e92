"""Frames of coordinates: a CRS with its units and height datum, and the way from one frame to another."""

import re
import warnings
from dataclasses import dataclass, replace
from functools import lru_cache

import numpy as np
from pyproj import CRS, Proj, Transformer
from pyproj.crs import GeographicCRS, ProjectedCRS
from pyproj.crs.coordinate_operation import UTMConversion
from pyproj.exceptions import CRSError
from pyproj.transformer import AreaOfInterest, TransformerGroup

from penet.core.arrays import Floats
from penet.core.errors import UserError, some

FOOT = 0.3048
WORST_SCALE = 0.01  # a projection that is further from true scale, such as Web Mercator, is not worked in
# Metres by which a change of datum may be wrong. And a null shift: Europe's to WGS 84 are listed at 1 m.
WORST_DATUM = {False: 0.5, True: 1.0}


class RoughDatum(UserError):
    """A change of datum that PROJ knows, but only roughly. `finding` says so, with no remedy."""

    def __init__(self, finding: str, remedy: str = "") -> None:
        super().__init__(f"{finding} {remedy}".strip())
        self.finding = finding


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

    def as_declared(self) -> Frame:
        """With x and y in the unit of the CRS, as a GIS reads them. A LAS file may give feet beside a CRS in metres."""
        return replace(self, unit=_native(self.crs), z_unit=float(self.scales[2])) if self.crs else self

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


def earth_fixed(point: Floats, frame: Frame) -> Floats:
    """Longitude, latitude and height as a point of `frame.geocentric()`."""
    return np.array(_pipeline(frame.geocentric().cartesian).transform(*point * frame.scales))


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


def check_datums(point: Floats, source: Frame, target: Frame, accepted: str | None, what: str) -> None:
    """Refuse a change of datum that PROJ may get wrong at `point`, unless the user has `accepted` it by its code."""
    if not source.crs or not target.crs or _geodetic(source).datum == _geodetic(target).datum:
        return
    before, after = (convert(point[None], source, Frame(_geodetic(frame)))[0, :2] for frame in (source, target))
    if not np.isfinite([before, after]).all():
        return  # no place at all, which shows elsewhere
    here = AreaOfInterest(*before, *before)
    with warnings.catch_warnings(action="ignore"):  # that a better one needs a grid which is not installed
        used, *_ = TransformerGroup(_geodetic(source), _geodetic(target), area_of_interest=here).transformers or [
            _between(source.crs, target.crs)
        ]
    whole = used.to_json_dict()
    steps = [step for step in whole.get("steps", [whole]) if step.get("type") == "Transformation"]
    codes = [f"EPSG:{step['id']['code']}" for step in steps if "id" in step]
    is_null = np.abs(before - after).max() < 1e-7  # degrees: a centimetre
    problem = f"{what} in {source.name} and the survey is in {target.name}. Between their datums PROJ"
    if not codes:
        one, other = (frame.crs.ellipsoid.semi_major_metre for frame in (source, target))  # type: ignore[union-attr]
        if is_null and abs(one - other) >= 1:
            raise UserError(f"{problem} knows no shift. Export both in one CRS.")
    elif used.accuracy > WORST_DATUM[bool(is_null)] and not set(codes) <= set(
        re.findall(r"\w+:\d+", (accepted or "").upper())
    ):
        raise RoughDatum(
            f"{problem} is good to {used.accuracy:g} m only.",
            "Export both in one CRS, or accept that with "
            f"datum_shift={'+'.join([*filter(None, [accepted]), *codes])} ({some([step['name'] for step in steps])}).",
        )
