"""The report of `penet locate`: a map, and each object's crops."""

import numpy as np

from penet.reports import pages
from penet.reports.maps import site_map
from penet.reports.pictures import Cut, cut_out
from penet.survey.locating.inventory import Inventory

MOST_CARDS = 200  # the flagged and the new first; the files list every object
MOST_CROPS = 400


def inventory_report(inventory: Inventory) -> str:
    objects, seen = inventory.objects, inventory.seen
    order = sorted(range(len(objects)), key=lambda index: (not objects[index].flags, index in inventory.matches))
    shown = order[:MOST_CARDS]
    cuts = {
        view: Cut.around(image, seen.boxes.xyxy[view], 16)
        for index in shown
        for view in objects[index].views[: min(4, MOST_CROPS // len(shown))].tolist()
        if (image := inventory.images[seen.photo[view]]).path.is_file()
    }
    uris = cut_out(list(cuts.values()))

    def crop(view: int) -> pages.Picture:
        box = pages.shapes(seen.boxes[view : view + 1], "found", [f"score {seen.boxes.confidence[view]:.2f}"])
        return pages.Picture(cuts[view].image.name, cuts[view].view, uris[cuts[view]], box)

    rows = [
        inventory.fields(found)
        | {"id": index + 1, "status": inventory.status(index), "mark": inventory.matches.get(index)}
        for index, found in enumerate(objects)
    ]
    feet = np.reshape([found.foot[:2] for found in objects], (-1, 2))
    marks = np.reshape([mark.shape.centroid.coords[0] for mark in inventory.missing], (-1, 2))
    return pages.render(
        "inventory.html",
        summary=inventory.summary().splitlines(),
        frame=inventory.site.frame.name,
        has_register=inventory.register is not None,
        rows=rows,
        missing=inventory.missing,
        cards=[(rows[index], [crop(view) for view in objects[index].views if view in cuts]) for index in shown],
        map=site_map(inventory.cameras, feet, np.vstack([feet, marks])),
        pictures=[],
    )
