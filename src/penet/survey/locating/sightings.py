"""Detections as geometry: each edge of a box is a plane through its camera that touches the object."""

from collections import defaultdict
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy.spatial import KDTree

from penet.core.arrays import Floats, Ints, Mask
from penet.core.boxes import Boxes, sides
from penet.survey.cameras.camera import Camera, Guess
from penet.survey.clouds.voxels import cubes

# Two points on each edge, as shares of the box: left, top, right, bottom. Then the middle.
_SPOTS = np.array([(0, 4), (0, 1), (1, 0), (4, 0), (5, 1), (5, 4), (4, 5), (1, 5), (2.5, 2.5)]) / 5
CUT = 0.004  # of the frame's size: an edge this near the border may be the frame's, not the object's
CALIBRATED = Guess(plan=0.3, height=0.3, tilt=0.005, heading=0.005, focal=0)  # how wrong a matched pose may be
_APART = 1000.0  # between the photos in one search tree
_AT_ONCE = 1_000_000  # pairs of a point and a photo


@dataclass(frozen=True, eq=False)
class Sightings:
    """N detections, in the order of their photos."""

    eyes: Floats  # (photos, 3)
    bases: Floats  # (photos, 3, 3): each camera's right, its down, and the way it looks
    frames: Floats  # (photos, 4, 3): the outward normals of its field of view
    guesses: Floats  # (photos, 5): the standard deviations of its pose, as in `Guess`
    posed: Mask  # (photos,): whether that pose is good enough for rays to meet
    boxes: Boxes
    photo: Ints
    family: Ints  # detections of one object may differ in class, but not in this
    origins: Floats  # (N, 3): where the camera was as it read the box's middle
    rays: Floats  # (N, 3): through the middle of the box
    normals: Floats  # (N, 4, 3): outward
    anchors: Floats  # (N, 4, 3): a point of each edge's plane, where the camera was as it read that edge
    cut: Mask  # (N, 4)
    span: Floats  # radians across the box
    pixel: Floats  # radians in a pixel
    is_surveyed: bool = True  # whether the poses are a photogrammetry project's, and not from photos alone
    blur: float = 0  # radians by which the poses are known to miss

    @classmethod
    def of(cls, cameras: list[Camera], found: list[Boxes], families: Ints) -> Sightings:
        boxes, photo = Boxes.concatenate(found), np.repeat(np.arange(len(found)), [len(own) for own in found])
        sizes = np.array([camera.lens.size for camera in cameras], float)
        xyxy, owner = np.vstack([boxes.xyxy, np.hstack([0 * sizes, sizes])]), np.r_[photo, np.arange(len(cameras))]
        starts, rays = _rays(cameras, owner, xyxy[:, None, :2] + sides(xyxy).clip(1)[:, None] * _SPOTS)
        normals = unit(np.cross(rays[:, 0:8:2], rays[:, 1:8:2]))
        normals *= -np.sign(np.einsum("nej,nj->ne", normals, rays[:, 8]))[..., None]
        own, border = slice(len(boxes)), CUT * sizes[photo].max(1, keepdims=True) + 1
        cut = np.hstack([boxes.xyxy[:, :2], sizes[photo] - boxes.xyxy[:, 2:]]) < border
        span = np.linalg.norm(np.abs(np.einsum("nej,nj->ne", normals[own, :2], rays[own, 8])), axis=1) * 2
        pixel = span / np.linalg.norm(sides(boxes.xyxy).clip(1), axis=1)
        return cls(
            eyes=np.array([camera.position for camera in cameras], float),
            bases=np.array([camera.rotation for camera in cameras]),
            frames=normals[len(boxes) :],
            guesses=np.array([camera.guess or CALIBRATED for camera in cameras]),
            posed=np.array([camera.guess is None for camera in cameras]),
            boxes=boxes,
            photo=photo,
            family=families[boxes.labels],
            origins=starts[own, 8],
            rays=rays[own, 8],
            normals=normals[own],
            anchors=(starts[own, 0:8:2] + starts[own, 1:8:2]) / 2,
            cut=cut,
            span=span,
            pixel=pixel,
        )

    def moved(self, turns: Floats, shifts: Floats) -> Sightings:
        """With each camera turned by a (3, 3) matrix about its own place, and shifted."""
        back = turns.swapaxes(1, 2)
        return replace(
            self,
            eyes=self.eyes + shifts,
            bases=self.bases @ back,
            frames=self.frames @ back,
            origins=self.origins + shifts[self.photo],
            rays=(self.rays[:, None] @ back[self.photo])[:, 0],
            normals=self.normals @ back[self.photo],
            anchors=self.anchors + shifts[self.photo, None],
        )

    def __len__(self) -> int:
        return len(self.photo)

    @cached_property
    def starts(self) -> Ints:
        """Where each photo's detections begin, and at last where they end."""
        return np.searchsorted(self.photo, np.arange(len(self.eyes) + 1))

    @cached_property
    def whole(self) -> Mask:
        return np.asarray(~self.cut.any(1))

    @cached_property
    def spots(self) -> Floats:
        """(N, 2): the boxes' middles, as x/z and y/z in their cameras."""
        return self.in_view(self.photo, self.rays[:, None])[:, 0]

    @cached_property
    def tree(self) -> KDTree:
        """Of the spots, with those of each photo and family far from all others."""
        return KDTree(np.column_stack([self._layers(self.photo, self.family), self.spots]), balanced_tree=False)

    def _layers(self, photos: Ints, families: Ints) -> Floats:
        return np.asarray((families * len(self.eyes) + photos) * _APART)

    def in_view(self, photos: Ints, lines: Floats) -> Floats:
        """(N, M, 3) directions as (N, M, 2) spots in N photos. Those behind the camera land far out of frame."""
        local = lines @ self.bases[photos].swapaxes(1, 2)
        ahead = local[..., 2:] > 0.02 * np.abs(local[..., :2]).max(-1, keepdims=True)
        return np.where(ahead, local[..., :2] / local[..., 2:].clip(1e-9), 50)

    def nearest(self, photos: Ints, families: Ints, spots: Floats, ranks: list[int]) -> tuple[Floats, Ints]:
        """The distances to the boxes of a photo and a family that are nearest by `ranks`, and those boxes or -1."""
        layers = np.broadcast_to(self._layers(photos, families), spots.shape[:-1])[..., None]
        distances, found = self.tree.query(np.concatenate([layers, spots], -1), ranks, distance_upper_bound=_APART / 2)
        return distances, np.where(found < len(self), found, -1)

    def photos_showing(self, points: Floats, within: Floats, slack: Floats) -> tuple[Ints, Ints]:
        """Pairs of a point and a photo from `within` metres, which has it at most `slack` metres out of frame."""
        rows = [np.zeros((2, 0), int)]
        if not len(points):
            return rows[0][0], rows[0][1]
        cells = cubes(points, max(float(np.median(within)), 1))[1]
        for group in np.split(np.argsort(cells, kind="stable"), np.bincount(cells).cumsum()[:-1]):
            middle = points[group].mean(0)
            reach = (np.linalg.norm(points[group] - middle, axis=1) + within[group]).max()
            near = np.flatnonzero(np.linalg.norm(self.eyes - middle, axis=1) <= reach)
            eyes, frames = self.eyes[near] - middle, self.frames[near].swapaxes(0, 1)
            for part in np.array_split(group, 1 + len(group) * len(near) // _AT_ONCE):
                places = points[part] - middle
                outside = (places @ frames.swapaxes(1, 2) - (frames * eyes).sum(2)[:, None]).max(0)
                point, photo = np.nonzero(outside < slack[part, None])
                close = np.linalg.norm(places[point] - eyes[photo], axis=1) <= within[part[point]]
                rows.append(np.array([part[point[close]], near[photo[close]]]))
        point, photo = np.hstack(rows)
        return point, photo

    def in_photos(self, photos: Ints) -> tuple[Ints, Ints]:
        """Every detection of `photos`: the index into those, and the detection."""
        return runs(self.starts[photos], self.starts[photos + 1])


def runs(starts: Ints, ends: Ints) -> tuple[Ints, Ints]:
    """All the numbers of several ranges: the range of each, and the number."""
    counts = ends - starts
    which = np.repeat(np.arange(len(starts)), counts)
    return which, (starts - counts.cumsum() + counts)[which] + np.arange(len(which))


def ranks_within(groups: Ints, costs: Floats) -> Ints:
    """Each row's place in its group, from 0 for the cheapest."""
    order = np.lexsort((costs, groups))
    ranks = np.empty(len(groups), int)
    ranks[order] = np.arange(len(groups)) - np.searchsorted(groups[order], groups[order])
    return ranks


def _rays(cameras: list[Camera], owner: Ints, pixels: Floats) -> tuple[Floats, Floats]:
    """Starts and unit vectors in the world for (N, spots, 2) pixels, each row in the photo of its `owner`."""
    by_lens, local = defaultdict(list), np.ones((*pixels.shape[:2], 3))
    rows = np.split(np.argsort(owner, kind="stable"), np.bincount(owner).cumsum()[:-1])
    for camera, own in zip(cameras, rows, strict=True):
        by_lens[camera.lens].append(own)
    for lens, parts in by_lens.items():
        own = np.concatenate(parts)
        local[own, :, :2] = lens.undistort(pixels[own].reshape(-1, 2)).reshape(len(own), -1, 2)
    to_world = np.linalg.inv([camera.rotation for camera in cameras]).swapaxes(1, 2)
    starts = np.array([camera.position for camera in cameras], float)[owner, None].repeat(pixels.shape[1], 1)
    for camera, back, own in zip(cameras, to_world, rows, strict=True):
        if shutter := camera.shutter:
            shifts, local[own] = shutter.undo(local[own], shutter.time(pixels[own], camera.lens.size))
            starts[own] += shifts @ back
    return starts, unit(local @ to_world[owner])


def unit(vectors: Floats) -> Floats:
    return np.asarray(vectors / np.linalg.norm(vectors, axis=-1, keepdims=True).clip(1e-12))
