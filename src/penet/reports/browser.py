"""What the page of `penet evaluate` needs to browse the mistakes: the worst photos, their boxes, and crops."""

from typing import Any

import numpy as np

from penet.core.arrays import Floats, Ints
from penet.core.boxes import areas, sides
from penet.evaluation.mistakes import Kind, Mistakes
from penet.reports.pictures import Cut, cut_out

MOST_BOXES = 90_000
BOX_BYTES = 45
MOST_LISTED = 5000  # photos
PHOTO_BYTES = 60  # of a photo's entry, besides its name
MOST_PHOTOS = 1000  # whose pixels the page holds
SHARP_PHOTOS = 20  # the worst, which get more of its room
MOST_CROPS = 240
MOST_DOUBTS = 120


def browser_data(mistakes: Mistakes, doubts: dict[int, str], room: int) -> dict[str, Any]:
    """Within `room` bytes. A photo lists its labels, its detections and its mistakes, which index those two."""
    analysis = mistakes.analysis
    pooled = analysis.pooled
    images = analysis.truth.images
    doubted = np.array(list(doubts), int)
    examples = _worst(mistakes, doubted, np.unique(list(doubts.values()), return_inverse=True)[1], MOST_DOUBTS)
    examples += _worst(mistakes, np.arange(len(mistakes)), mistakes.labels * len(Kind) + mistakes.kinds, MOST_CROPS)
    sure = np.flatnonzero(mistakes.sure)
    owners = {"true": pooled.true_image, "found": pooled.found_image[sure], "errors": mistakes.images}
    starts = {key: np.searchsorted(own, np.arange(len(images) + 1)) for key, own in owners.items()}
    boxes = sum(map(np.diff, starts.values())) + np.array([len(image.ignored) for image in images])
    listed = _listed(np.diff(starts["errors"]), mistakes.images[examples], boxes)

    wholes = {number: Cut(images[number], weight=3 if rank < SHARP_PHOTOS else 1) for rank, number in enumerate(listed)}
    wholes = {number: wholes[number] for number in listed[:MOST_PHOTOS]}
    xyxy = mistakes.xyxy
    crops = {i: Cut.around(images[mistakes.images[i]], xyxy[i], 40) for i in examples if mistakes.images[i] in wholes}
    room -= BOX_BYTES * boxes[listed].sum() + sum(PHOTO_BYTES + 2 * len(images[number].name) for number in listed)
    uris = cut_out([*wholes.values(), *crops.values()], room)

    def photo(number: int) -> dict[str, Any]:
        true, found, errors = (range(*own[number : number + 2]) for own in starts.values())
        own = sure[found]
        rows = np.column_stack(
            [
                mistakes.kinds[errors],
                np.where(mistakes.true[errors] >= 0, mistakes.true[errors] - true.start, -1),
                np.where(mistakes.found[errors] >= 0, np.searchsorted(own, mistakes.found[errors]), -1),
            ]
        ).tolist()
        return {
            "name": images[number].name,
            "size": images[number].size,
            "uri": uris.get(wholes[number]) if number in wholes else None,
            "true": _rows(pooled.true.xyxy[true], analysis.true_labels[true]),
            "found": _rows(pooled.found.xyxy[own], analysis.found_labels[own], pooled.found.confidence[own]),
            "ignored": _rows(images[number].ignored.xyxy),
            "errors": [[*row, doubts[i]] if i in doubts else row for i, row in zip(errors, rows, strict=True)],
            "crops": {i - errors.start: [crops[i].view, uris[crops[i]]] for i in errors if crops.get(i) in uris},
        }

    return {"photos": [photo(number) for number in listed]}


def _worst(mistakes: Mistakes, among: Ints, groups: Ints, most: int) -> list[int]:
    """The worst of each group, taken in turns: the surest detections, and the largest misses."""
    badness = np.where(mistakes.found >= 0, mistakes.scores, areas(mistakes.xyxy))[among]
    order = np.lexsort((-badness, groups))
    ranks = np.arange(len(order)) - np.searchsorted(groups[order], groups[order])
    # A common mistake gets more turns, but no group crowds out the others.
    turns = (ranks + 0.5) / np.sqrt(np.bincount(groups)[groups[order]])
    return list(among[order[np.argsort(turns, kind="stable")[:most]]].tolist())


def _listed(errors: Ints, wanted: Ints, boxes: Ints) -> list[int]:
    """The photos with the most errors, and those that the examples need, as far as the page holds their boxes."""
    ranked = np.argsort(-errors, kind="stable").tolist()
    order = np.array(list(dict.fromkeys([*ranked[:SHARP_PHOTOS], *wanted.tolist(), *ranked])))[:MOST_LISTED]
    return list(order[: max(1, (boxes[order].cumsum() <= MOST_BOXES).sum())].tolist())


def _rows(xyxy: Floats, labels: Ints | None = None, scores: Floats | None = None) -> list[list[float]]:
    """Left, top, width and height, then the label and the score."""
    columns = np.hstack([xyxy[:, :2], sides(xyxy)]).astype(float).round(1).T.tolist()
    columns += [] if labels is None else [labels.tolist()]
    columns += [] if scores is None else [scores.astype(float).round(2).tolist()]
    return list(map(list, zip(*columns, strict=True)))
