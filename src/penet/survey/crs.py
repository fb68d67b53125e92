"""The one frame that cloud, cameras and marks must share."""

from pathlib import Path

import numpy as np
from pyproj import CRS, Transformer
from pyproj.exceptions import CRSError

from penet.core.arrays import Floats
from penet.core.errors import UserError

SAME_PLACE = 0.05  # metres by which two names of one CRS may disagree


def parse(definition: str | None, source: Path) -> CRS | None:
    """None for no definition, and for a local frame."""
    try:
        crs = CRS.from_user_input(definition) if definition else None
    except CRSError:
        raise UserError(f"{source} names a CRS that cannot be read: {definition!s:.60}. Export it again.") from None
    return None if crs is None or (crs.is_engineering and in_metres(crs)) else crs


def in_metres(crs: CRS) -> bool:
    return all(axis.unit_name.lower() in ("metre", "meter", "m") for axis in crs.axis_info) and not crs.is_geocentric


def shared_frame(cloud: CRS | None, cameras: CRS | None, position: Floats) -> CRS | None:
    """The CRS of both, or None for a local frame. `position` is a camera's, at which the two are compared."""
    for what, crs in (("cloud", cloud), ("cameras", cameras)):
        if crs is not None and not in_metres(crs):
            units = ", ".join(dict.fromkeys(axis.unit_name for axis in crs.axis_info))
            raise UserError(f"The CRS of the {what} is {crs.name}, in {units}. Export in a projected CRS in metres.")
    if cloud is not None and cameras is not None:
        moved = Transformer.from_crs(cameras.to_2d(), cloud.to_2d(), always_xy=True).transform(*position[:2])
        heights = [crs.sub_crs_list[-1].datum for crs in (cloud, cameras) if crs.is_compound]
        if not np.linalg.norm(moved - position[:2]) < SAME_PLACE or heights[:1] != heights[-1:]:
            raise UserError(f"The cloud is in {cloud.name}, the cameras in {cameras.name}. Export both in one CRS.")
    return cameras if cloud is None else cloud
