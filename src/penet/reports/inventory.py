"""The report of `penet locate`."""

from pathlib import Path

import numpy as np
import shapely

from penet.core.provenance import Provenance
from penet.reports.maps import MapObject, MapPage
from penet.reports.pictures import Cut, Picture, cut_out, most_pictures, shapes
from penet.reports.topview import survey_backdrops
from penet.survey.clouds.occupancy import Occupancy
from penet.survey.labelling.marks import Mark
from penet.survey.locating.inventory import Inventory

CROPS = 4  # of an object
MOST_CROPS = 1200  # unless the objects are more: each gets one


def inventory_report(inventory: Inventory, orthophoto: Path | None = None, made_by: Provenance | None = None) -> str:
    """The objects that need a look come first."""
    site = inventory.site
    found = inventory.objects
    order = sorted(range(len(found)), key=lambda index: (not found[index].flags, index in inventory.matches))
    objects = {index: _located(inventory, index) for index in order}
    missing = [_registered(inventory, mark, "missing") for mark in inventory.missing]
    unsought = [_registered(inventory, mark, "not searched for") for mark in inventory.unsought]
    photos = {camera: image.path for camera, image in zip(inventory.cameras, inventory.images, strict=True)}
    feet = np.reshape([one.foot for one in found], (-1, 3))
    page = MapPage(
        "Objects",
        inventory.summary(),
        site.frame.name if site.frame.crs else None,
        [*objects.values(), *missing, *unsought],
        survey_backdrops(photos, site.frame, _space(inventory), feet, orthophoto),
        made_by,
        inventory.cameras,
    )
    crops = _crops(inventory, order[: most_pictures(page.room)], page.room)
    return page.render({objects[index]: own for index, own in crops.items()})


def _space(inventory: Inventory) -> Occupancy | None:
    if not inventory.site.tiles:
        return None
    scan = inventory.site.scan()
    scan.gather(np.zeros((0, 4)))
    return scan.space


def _located(inventory: Inventory, index: int) -> MapObject:
    found = inventory.objects[index]
    fields = inventory.fields(found)
    mark = inventory.matches.get(index)
    name = fields.pop("class")
    facts = {"flags": fields.pop("flags"), "register_id": mark and str(mark.id)} | fields
    status = inventory.status(index) or ("flagged" if found.flags else "located")
    return MapObject(index + 1, name, shapely.Point(found.foot[:2]), status, facts)


def _registered(inventory: Inventory, mark: Mark, status: str) -> MapObject:
    """Its id is the register's, and must not read as that of a located object."""
    x, y = (mark.shape.centroid.coords[0] / inventory.site.frame.scales[:2]).round(3).tolist()
    facts = {"register_id": str(mark.id), "x": x, "y": y}
    return MapObject(f"register {mark.id}", mark.name, mark.shape, status, facts)


def _crops(inventory: Inventory, shown: list[int], room: int) -> dict[int, list[Picture]]:
    seen = inventory.seen
    each = min(CROPS, max(1, MOST_CROPS // max(1, len(shown))))
    views = {index: inventory.objects[index].views[:each].tolist() for index in shown}
    cuts = {
        view: Cut.around(inventory.images[seen.photo[view]], seen.boxes.xyxy[view], 16)
        for own in views.values()
        for view in own
    }
    uris = cut_out(list(cuts.values()), room)

    def crop(view: int) -> Picture:
        box = shapes(seen.boxes[view : view + 1], "found", [f"score {seen.boxes.confidence[view]:.2f}"])
        return Picture(cuts[view].image.name, cuts[view].view, uris[cuts[view]], box)

    return {index: [crop(view) for view in own if cuts[view] in uris] for index, own in views.items()}
