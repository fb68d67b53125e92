"""Axis-aligned boxes in pixel-edge coordinates: (0, 0) is the top-left corner of the first pixel."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Self, overload

import numpy as np

from penet.core.arrays import Floats, Ints, Mask, Size

OUTWARD = np.array([-1, -1, 1, 1])  # the way in which each of a box's edges moves as it grows


class Box(NamedTuple):
    """One of `Boxes`. Only a detector's result knows its class's `name`."""

    xyxy: Floats
    label: int
    score: float | None
    name: str | None = None


@dataclass(frozen=True, eq=False)
class Boxes:
    """N boxes. `labels` index a `Taxonomy`; only detections have `scores`."""

    xyxy: Floats
    labels: Ints
    scores: Floats | None = None

    def __post_init__(self) -> None:
        count = len(self.labels)
        if self.xyxy.shape != (count, 4) or (self.scores is not None and self.scores.shape != (count,)):
            raise ValueError(f"{count} labels need xyxy of shape ({count}, 4), and as many scores if any")
        if not np.isfinite(self.xyxy).all() or (self.xyxy[:, 2:] < self.xyxy[:, :2]).any():
            raise ValueError("boxes must be finite, with x1 <= x2 and y1 <= y2")

    @staticmethod
    def empty() -> Boxes:
        return Boxes(np.zeros((0, 4)), np.zeros(0, int), np.zeros(0))

    @staticmethod
    def of(xyxy: Floats, label: int = 0) -> Boxes:
        """All of one class."""
        return Boxes(xyxy, np.full(len(xyxy), label))

    @staticmethod
    def concatenate(parts: Sequence[Boxes]) -> Boxes:
        """All boxes in order, with scores if every part has them."""
        if not parts:
            return Boxes.empty()
        scores = [part.scores for part in parts if part.scores is not None]
        return Boxes(
            np.concatenate([part.xyxy for part in parts]),
            np.concatenate([part.labels for part in parts]),
            np.concatenate(scores) if len(scores) == len(parts) else None,
        )

    def __len__(self) -> int:
        return len(self.labels)

    @overload
    def __getitem__(self, which: int) -> Box: ...
    @overload
    def __getitem__(self, which: Mask | Ints | slice | list[int]) -> Self: ...
    def __getitem__(self, which: Any) -> Box | Self:
        if isinstance(which, int | np.integer):
            return self.box(int(which))
        scores = None if self.scores is None else self.scores[which]
        return replace(self, xyxy=self.xyxy[which], labels=self.labels[which], scores=scores)

    def __iter__(self) -> Iterator[Box]:
        return map(self.box, range(len(self)))

    def box(self, index: int) -> Box:
        return Box(
            self.xyxy[index], int(self.labels[index]), None if self.scores is None else float(self.scores[index])
        )

    @property
    def confidence(self) -> Floats:
        """The scores, or ones for labels."""
        return np.ones(len(self)) if self.scores is None else self.scores

    @property
    def ranking(self) -> Ints:
        """The indices, best first. Equal scores keep their order."""
        return np.argsort(-self.confidence, kind="stable")

    def best_first(self) -> Self:
        return self[self.ranking]

    def shifted(self, by: Floats | Ints) -> Self:
        return replace(self, xyxy=self.xyxy + np.tile(by, 2))

    def scaled(self, by: Floats) -> Self:
        return replace(self, xyxy=self.xyxy * np.tile(by, 2))

    def turned(self, turn: Ints, size: Size) -> Self:
        """In an image of `size` after `turn`, a 2x2 quarter turn or mirroring about its middle."""
        corners = (self.xyxy.reshape(-1, 2, 2) - np.divide(size, 2)) @ turn.T + np.abs(turn) @ size / 2
        return replace(self, xyxy=np.hstack([corners.min(1), corners.max(1)]))

    def clipped(self, size: Size) -> Self:
        return replace(self, xyxy=np.clip(self.xyxy, 0, np.tile(size, 2)))


def sides(xyxy: Floats) -> Floats:
    return xyxy[..., 2:] - xyxy[..., :2]


def centres(xyxy: Floats) -> Floats:
    return (xyxy[..., :2] + xyxy[..., 2:]) / 2


def areas(xyxy: Floats) -> Floats:
    return (xyxy[..., 2] - xyxy[..., 0]) * (xyxy[..., 3] - xyxy[..., 1])


def grown(xyxy: Floats, margin: float | Floats) -> Floats:
    return np.asarray(xyxy + margin * OUTWARD)


def bounds(points: Floats) -> Floats:
    """The smallest box around (N, 2) points."""
    return np.concatenate([points.min(0), points.max(0)])


def rotated_bounds(xyxy: Floats, degrees: float) -> Floats:
    """The smallest box around one that is rotated about its centre."""
    cosine, sine = np.abs([np.cos(np.radians(degrees)), np.sin(np.radians(degrees))])
    half = np.array([[cosine, sine], [sine, cosine]]) @ sides(xyxy) / 2
    return np.concatenate([centres(xyxy) - half, centres(xyxy) + half])


def intersection(a: Floats, b: Floats) -> Floats:
    """Shared area. Like the two functions below it broadcasts: pass `a[:, None]` for all pairs."""
    overlap = np.maximum(np.minimum(a[..., 2:], b[..., 2:]) - np.maximum(a[..., :2], b[..., :2]), 0)
    return np.asarray(overlap[..., 0] * overlap[..., 1])


def iou(a: Floats, b: Floats) -> Floats:
    shared = intersection(a, b)
    return np.divide(shared, np.maximum(areas(a) + areas(b) - shared, 1e-12))


def share_inside(a: Floats, b: Floats) -> Floats:
    """The share of `a` that lies in `b`."""
    return np.divide(intersection(a, b), np.maximum(areas(a), 1e-12))
