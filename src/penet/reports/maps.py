"""The page with a map, which `labels`, `locate` and a map's `predict` share."""

import math
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
import shapely

from penet.core.arrays import Floats
from penet.core.provenance import Provenance
from penet.reports import pages
from penet.reports.backdrops import Backdrop
from penet.reports.pictures import Picture

if TYPE_CHECKING:
    from penet.survey.cameras.camera import Camera

STATUS_COLOURS = {
    **dict.fromkeys(("labelled", "located", "matched"), "#2fd05f"),
    **dict.fromkeys(("worth a look", "flagged"), "#ffb000"),
    **dict.fromkeys(("no labels", "missing"), "#ff3b30"),
    **dict.fromkeys(("new", "laid flat"), "#3aa0ff"),
    "raised": "#b57bff",
    "not searched for": "#c9ced6",
}
ABSENT = ("missing", "not searched for")  # entries of a register, which the totals leave out
MOST_STATUS_COLUMNS = 8  # in the table of totals
OUTLINE_ERROR = 0.03  # of an object's size
MOST_CORNERS = 150_000  # of all outlines together; beyond that, each is drawn as a rectangle


@dataclass(frozen=True, eq=False)
class MapObject:
    id: int | str
    name: str  # the class
    shape: Any  # a shapely geometry
    status: str = ""
    facts: Mapping[str, Any] = field(default_factory=dict)  # further columns of the table


@dataclass(frozen=True, eq=False)
class MapPage:
    """Every shape is in metres, with y to the north."""

    title: str
    summary: str
    frame: str | None  # the name of the CRS; None for a local frame, which has no north
    objects: Sequence[MapObject]
    backdrops: Sequence[Backdrop]
    made_by: Provenance | None
    cameras: Sequence[Camera] = ()
    zones: Sequence[tuple[str, Any]] = ()
    sketches: Sequence[str | None] = ()  # data URIs, for the first objects

    @cached_property
    def room(self) -> int:
        """The bytes that are left for the objects' pictures."""
        return pages.room_beside(self._data, markup=500 * len(self._data["classes"]))

    def render(self, pictures: Mapping[MapObject, Sequence[Picture]]) -> str:
        statuses = self._data["statuses"]
        totals = Counter(dict.fromkeys(self._data["classes"], 0))
        totals.update(one.name for one in self.objects if one.status not in ABSENT)
        return pages.render(
            "map.html",
            self._data | {"pictures": [pictures.get(one, ()) for one in self.objects]},
            self.made_by,
            page=self,
            totals=totals,
            heading="found" if set(ABSENT) & set(statuses) else "total",
            statuses=statuses if any(statuses) and len(statuses) <= MOST_STATUS_COLUMNS else [],
            by_status=Counter(one.status for one in self.objects),
            by_both=Counter((one.name, one.status) for one in self.objects),
        )

    @cached_property
    def _data(self) -> dict[str, Any]:
        """Places are counted from the middle of the site, which keeps their digits few."""
        shapes = np.array([one.shape for one in self.objects], object)
        places = np.nan_to_num(shapely.bounds(shapely.centroid(shapes))[:, :2], posinf=0, neginf=0)
        cameras = np.reshape([[*camera.position[:2], *camera.rotation[2, :2]] for camera in self.cameras], (-1, 4))
        middles = np.reshape([backdrop.middle for backdrop in self.backdrops], (-1, 2))
        origin = np.vstack([middles, cameras[:, :2], places, [0, 0]])[0].round()
        classes = {name: index for index, name in enumerate(sorted({one.name for one in self.objects}))}
        statuses = {name: index for index, name in enumerate(sorted({one.status for one in self.objects}))}
        columns = list(dict.fromkeys(key for one in self.objects for key, value in one.facts.items() if _is_set(value)))
        facts = ([_cell(one.facts.get(column)) for column in columns] for one in self.objects)
        return {
            "classes": list(classes),
            "statuses": list(statuses),
            "statusColours": [STATUS_COLOURS.get(status) for status in statuses],
            "columns": columns,
            "objects": [
                [str(one.id), classes[one.name], statuses[one.status], *place, own]
                for one, place, own in zip(self.objects, (places - origin).round(2).tolist(), facts, strict=True)
            ],
            "outlines": _outlines(shapes, places),
            "zones": [[str(name), _rings(_simplified(shape, 0.001), origin)] for name, shape in self.zones],
            "cameras": (cameras - [*origin, 0, 0]).round(2),
            "backdrops": [one._replace(middle=(one.middle - origin).tolist()) for one in self.backdrops],
            "sketches": self.sketches,
        }


def _is_set(value: Any) -> bool:
    return _cell(value) not in (None, "")


def _cell(value: Any) -> Any:
    return None if isinstance(value, float | np.floating) and not math.isfinite(value) else value


def _simplified(shapes: Any, error: float) -> Any:
    return shapely.simplify(shapes, np.nan_to_num(error * shapely.length(shapes) / 4, posinf=0))


def _outlines(shapes: np.ndarray, places: Floats) -> list[list[list[float]]]:
    """About each object's own place."""
    simple = _simplified(shapes, OUTLINE_ERROR)
    if shapely.get_num_coordinates(simple).sum() > MOST_CORNERS:
        simple = shapely.oriented_envelope(shapes)
    return [_rings(shape, place) for shape, place in zip(simple, places, strict=True)]


def _rings(shape: Any, origin: Floats) -> list[list[float]]:
    """Each as x, y, x, y and so on. A point has none."""
    if isinstance(shape, shapely.Point):
        return []
    rings = (shapely.get_coordinates(ring)[:-1] for ring in shapely.get_rings(shapely.get_parts(shape)))
    return [(ring - origin).round(2).ravel().tolist() for ring in rings if np.isfinite(ring).all()]
