"""Detections as geometry: each edge of a box is a plane through its camera that touches the object."""

from collections import defaultdict
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.spatial import KDTree

from penet.core.arrays import Floats, Ints, Mask
from penet.core.boxes import Boxes, sides
from penet.survey.cameras.camera import Camera

# Two points on each edge, as shares of the box: left, top, right, bottom. Then the middle.
_SPOTS = np.array([(0, 4), (0, 1), (1, 0), (4, 0), (5, 1), (5, 4), (4, 5), (1, 5), (2.5, 2.5)]) / 5
CUT = 0.004  # of the frame's size: an edge this near the border may be the frame's, not the object's


@dataclass(frozen=True, eq=False)
class Sightings:
    """N detections, in the order of their photos."""

    eyes: Floats  # (photos, 3)
    axes: Floats  # (photos, 3): the way each camera looks
    frames: Floats  # (photos, 4, 3): the outward normals of its field of view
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

    @classmethod
    def of(cls, cameras: list[Camera], found: list[Boxes], families: Ints) -> Sightings:
        boxes, photo = Boxes.concatenate(found), np.repeat(np.arange(len(found)), [len(own) for own in found])
        sizes = np.array([camera.lens.size for camera in cameras], float)
        xyxy, owner = np.vstack([boxes.xyxy, np.hstack([0 * sizes, sizes])]), np.r_[photo, np.arange(len(cameras))]
        starts, rays = _rays(cameras, owner, xyxy[:, None, :2] + sides(xyxy).clip(1)[:, None] * _SPOTS)
        normals = _unit(np.cross(rays[:, 0:8:2], rays[:, 1:8:2]))
        normals *= -np.sign(np.einsum("nej,nj->ne", normals, rays[:, 8]))[..., None]
        own, border = slice(len(boxes)), CUT * sizes[photo].max(1, keepdims=True) + 1
        cut = np.hstack([boxes.xyxy[:, :2], sizes[photo] - boxes.xyxy[:, 2:]]) < border
        span = np.linalg.norm(np.abs(np.einsum("nej,nj->ne", normals[own, :2], rays[own, 8])), axis=1) * 2
        pixel = span / np.linalg.norm(sides(boxes.xyxy).clip(1), axis=1)
        cameras_part = np.array([camera.position for camera in cameras]), rays[len(boxes) :, 8], normals[len(boxes) :]
        anchors = (starts[own, 0:8:2] + starts[own, 1:8:2]) / 2
        geometry = starts[own, 8], rays[own, 8], normals[own], anchors
        return cls(*cameras_part, boxes, photo, families[boxes.labels], *geometry, cut=cut, span=span, pixel=pixel)

    def __len__(self) -> int:
        return len(self.photo)

    @cached_property
    def starts(self) -> Ints:
        """Where each photo's detections begin, and at last where they end."""
        return np.searchsorted(self.photo, np.arange(len(self.eyes) + 1))

    @cached_property
    def tree(self) -> KDTree:
        return KDTree(self.eyes)

    def photos_showing(self, point: Floats, within: float, slack: float = 0) -> Ints:
        """Those that were taken `within` metres of `point`, and have it at most `slack` metres out of frame."""
        near = np.array(self.tree.query_ball_point(point, within, return_sorted=True), int)
        return np.asarray(near[np.einsum("pej,pj->pe", self.frames[near], point - self.eyes[near]).max(1) < slack])

    def in_photos(self, photos: Ints) -> Ints:
        counts = self.starts[photos + 1] - self.starts[photos]
        return np.asarray(np.repeat(self.starts[photos] - counts.cumsum() + counts, counts) + np.arange(counts.sum()))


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
    return starts, _unit(local @ to_world[owner])


def _unit(vectors: Floats) -> Floats:
    return np.asarray(vectors / np.linalg.norm(vectors, axis=-1, keepdims=True).clip(1e-12))
