"""The mask resampling module: rare objects, cut from the training photos, are pasted onto the road in others."""

from collections import defaultdict
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace

import cv2
import numpy as np

from penet.core.arrays import Floats, Mask, Pixels, Size
from penet.core.boxes import Boxes, areas, grown, intersection, sides
from penet.core.images import read_upright, resize, size_of, zoomed
from penet.core.labelled import LabelledImage, LabelSet
from penet.core.parallel import workers
from penet.detection.ground import ground_near, painted, vehicle_classes

A_CLASS = 200  # patches in the pool
MOST_DONORS = 400  # photos that are decoded for it
LEAST_SIDE, LONGEST_SIDE = 10, 256  # of a patch's object, in network pixels
MARGIN = 0.12  # around it, as a share of its size, over which it fades out
ON_ROAD = 0.9  # the share of its lower half that must lie on the road
TRIES = 20  # for each paste
MOST_SPOTS = 4000
PLAIN = 14  # grey levels by which the ground around a patch may vary


@dataclass(frozen=True, eq=False)
class Patch:
    pixels: Pixels
    box: Floats  # the object within them
    surroundings: Floats  # the colour of its ground

    @property
    def size(self) -> float:
        return float(np.sqrt(areas(self.box)))


class CopyPaste:
    """`road` gives an image's mask, of any size. Where it gives None, the ground around the vehicles serves."""

    def __init__(self, train: LabelSet, zoom: float, pastes: int, road: Callable[[LabelledImage], Mask | None]) -> None:
        self.pastes, self.road, self.vehicles = pastes, road, vehicle_classes(train.taxonomy)
        boxes = Boxes.concatenate([image.boxes for image in train.images])
        sizes, classes = np.sqrt(areas(boxes.xyxy)), range(len(train.taxonomy))
        self.usual = np.array([np.median(own) if len(own := sizes[boxes.labels == k]) else 1 for k in classes])
        counts = np.bincount(boxes.labels, minlength=len(classes))
        # Rare classes first, and among them those that have siblings to be confused with. Never the commonest.
        confusing = np.array([bool(p) and train.taxonomy.parents.count(p) > 1 for p in train.taxonomy.parents])
        odds = np.maximum(counts, 1) ** -0.5 * (1 + confusing) * train.taxonomy.scored * (counts > 0)
        odds *= (counts < counts.max()) | ((counts[odds > 0] == counts.max()).all())
        self.pool = _collect(train, zoom, odds)
        self.odds = odds * [k in self.pool for k in classes]

    def __call__(self, image: LabelledImage, photo: Pixels, rng: np.random.Generator) -> tuple[LabelledImage, Pixels]:
        """`photo` may be a reduced copy. An image with no box stays as it is: nothing tells how large things are."""
        if not len(image.boxes) or not self.pool:
            return image, photo
        size, reduction = size_of(photo), np.divide(size_of(photo), image.size)
        boxes, taken, road = image.boxes.scaled(reduction), image.regions.scaled(reduction).xyxy, self.road(image)
        road = ground_near(photo, boxes, self.vehicles) if road is None else road
        spots, room = _spots(road, taken, size)
        magnitudes, photo, added = self._perspective(boxes, spots[:, 1]), photo.copy(), list[Boxes]()
        for label in rng.choice(len(self.odds), TRIES * self.pastes, p=self.odds / self.odds.sum()):
            if len(roomy := np.flatnonzero(room > 0.35 * self.usual[label] * magnitudes)) == 0:
                continue
            spot = roomy[rng.integers(len(roomy))]
            foot, wanted = spots[spot], self.usual[label] * magnitudes[spot] * rng.uniform(0.9, 1.1)
            patch = self._fitting(label, wanted, photo[int(foot[1]), int(foot[0])], rng)
            frame, box = _placed(patch, wanted, foot)
            inside = (frame[:2] >= 0).all() and (frame[2:] <= size).all() and sides(box).min() >= 3
            if inside and not intersection(taken, frame).any() and _stands_on(road, box / np.tile(size, 2)):
                _blend(photo, patch, frame)
                taken = np.vstack([taken, box])
                added.append(Boxes(box[None], np.array([label])).scaled(1 / reduction))
            if len(added) == self.pastes:
                break
        return replace(image, boxes=Boxes.concatenate([image.boxes, *added])), photo

    def _perspective(self, boxes: Boxes, at: Floats) -> Floats:
        """How much larger than usual things are `at` these rows of the photo: a line through its own objects."""
        rows, logs = boxes.xyxy[:, 3], np.log(np.sqrt(areas(boxes.xyxy)) / self.usual[boxes.labels])
        offsets, slack = rows - rows.mean(), 0.25 * np.ptp(rows)
        slope = max(0, (offsets * logs).sum() / ((offsets**2).sum() + 4 * np.median(areas(boxes.xyxy))))
        along = (at - rows.mean()).clip(offsets.min() - slack, offsets.max() + slack)
        return np.asarray(np.exp(np.median(logs - slope * offsets) + slope * along))

    def _fitting(self, label: int, size: float, ground: Pixels, rng: np.random.Generator) -> Patch:
        """Of a few patches, the one that is nearest in size and in the light on its ground."""
        some: list[Patch] = [self.pool[label][index] for index in rng.integers(len(self.pool[label]), size=6)]
        return min(some, key=lambda p: abs(np.log(p.size / size)) + np.abs(p.surroundings - ground).mean() / 30)


def _spots(road: Mask, taken: Floats, size: Size) -> tuple[Floats, Floats]:
    """Places on the free road in a photo of `size`, and how far each is from anything else."""
    own = road.shape[1], road.shape[0]
    to_road = np.divide(own, size)
    free = (road & ~painted(taken * np.tile(to_road, 2), own)).astype(np.uint8)
    rows, columns = (axis[:: len(axis) // MOST_SPOTS + 1] for axis in free.nonzero())
    room = cv2.distanceTransform(free, cv2.DIST_L2, 3)[rows, columns]
    return (np.column_stack([columns, rows]) + 0.5) / to_road, room / to_road[0]


def _stands_on(road: Mask, box: Floats) -> bool:
    """`box` is in shares of the photo."""
    lower = np.array([box[0], box[1::2].mean(), *box[2:]]) * np.tile(road.shape[::-1], 2)
    x1, y1, x2, y2 = lower.round().astype(int).tolist()
    under = road[y1 : max(y2, y1 + 1), x1 : max(x2, x1 + 1)]
    return bool(under.size and under.mean() >= ON_ROAD)


def _collect(train: LabelSet, zoom: float, odds: Floats) -> dict[int, list[Patch]]:
    """Objects on plain ground that no other box touches, from the photos that are richest in wanted ones."""

    def cut(image: LabelledImage) -> list[tuple[int, Patch]]:
        photo = read_upright(image.path, zoomed(image.size, zoom))
        photo = resize(photo, zoomed(image.size, min(zoom, 1)))
        xyxy = image.regions.scaled(np.divide(size_of(photo), image.size)).xyxy
        found = []
        for index in np.flatnonzero(odds[image.boxes.labels]):
            box, lengths = xyxy[index], sides(xyxy[index])
            frame = grown(box, 1 + MARGIN * np.sqrt(areas(box))).round().astype(int)
            whole = (frame[:2] >= 0).all() and (frame[2:] <= size_of(photo)).all()
            fits = lengths.min() >= LEAST_SIDE and lengths.max() <= LONGEST_SIDE
            if whole and fits and np.count_nonzero(intersection(xyxy, frame)) == 1:
                pixels = photo[frame[1] : frame[3], frame[0] : frame[2]].copy()
                if np.abs(_border(pixels) - (colour := _rim(pixels))).mean() < PLAIN:
                    found.append((int(image.boxes.labels[index]), Patch(pixels, box - np.tile(frame[:2], 2), colour)))
        return found[:: len(found) // 8 + 1]

    donors = sorted(train.images, key=lambda image: -odds[np.unique(image.boxes.labels)].sum())[:MOST_DONORS]
    pool: dict[int, list[Patch]] = defaultdict(list)
    with ThreadPoolExecutor(workers()) as threads:
        for label, patch in (pair for pairs in threads.map(cut, donors) for pair in pairs):
            if len(pool[label]) < A_CLASS:
                pool[label].append(patch)
    return dict(pool)


def _rim(pixels: Pixels) -> Floats:
    return np.asarray(np.median(_border(pixels), axis=0))


def _border(pixels: Pixels) -> Pixels:
    return np.vstack([pixels[0], pixels[-1], pixels[:, 0], pixels[:, -1]])


def _placed(patch: Patch, size: float, foot: Floats) -> tuple[Floats, Floats]:
    """The patch's frame in whole pixels, and its object's box, with that object's lower half about `foot`."""
    lengths = np.maximum(np.round(np.multiply(size_of(patch.pixels), size / patch.size)), 2)
    corner = np.round(foot - lengths * (0.5, 0.7))
    box = patch.box * np.tile(lengths / size_of(patch.pixels), 2) + np.tile(corner, 2)
    return np.concatenate([corner, corner + lengths]), box


def _blend(photo: Pixels, patch: Patch, frame: Floats) -> None:
    """The patch's ground takes the photo's colour, and gives way to the photo's own toward the corners and the rim."""
    x1, y1, x2, y2 = frame.astype(int).tolist()
    target, pixels = photo[y1:y2, x1:x2], resize(patch.pixels, (x2 - x1, y2 - y1)).astype(np.float32)
    x, y = (np.abs((np.arange(length) + 0.5) / length * 2 - 1) for length in (x2 - x1, y2 - y1))
    core = np.maximum(sides(patch.box) / size_of(patch.pixels), 0.1)
    rim = np.outer(((1 - y) / (1 - core[1])).clip(0, 1), ((1 - x) / (1 - core[0])).clip(0, 1))
    unlike = (np.abs(pixels - patch.surroundings).max(-1) / 30).clip(0, 1)
    middle = (2.5 - 2.5 * np.hypot(x / core[0], y[:, None] / core[1])).clip(0, 1)
    alpha = (rim**2 * np.maximum(unlike, middle))[..., None]
    pixels += (_rim(target) - patch.surroundings) * (1 - 0.6 * unlike[..., None])
    target[:] = (alpha * pixels + (1 - alpha) * target).clip(0, 255)
