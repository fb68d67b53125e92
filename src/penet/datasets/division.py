"""Choosing val photos for a set that stores no split: each camera and common class on both sides, neighbours on one."""

import hashlib
import os
import re
from collections import Counter
from collections.abc import Iterable, Sequence
from itertools import pairwise

import numpy as np

from penet.core.arrays import Floats, Mask
from penet.core.labelled import HeldOut, LabelledImage

COMMON_OBJECTS = 10  # of a class, for it to count as common
COMMON_CAMERA = 0.05  # share of the photos
MOST_CLASSES = 50
# The most that one stretch of photos may hold, in val shares: of all photos or of a camera's, and of a class's objects.
STRETCH = (1 / 3, 1.5)
SERIES = (1.75, 4)  # the same for one that its names set apart, such as a video's frames


def fingerprints(images: Iterable[LabelledImage]) -> tuple[str, ...]:
    """By these a network remembers its val photos, without giving their names away."""
    return tuple(hashlib.sha256(os.fsencode(f"{i.name} {sorted(i.size)}")).hexdigest()[:10] for i in images)


def choose_val(images: Sequence[LabelledImage], share: float, held_out: HeldOut) -> list[LabelledImage]:
    """Those that a run has `held_out`, if that was of this set. Otherwise a few stretches of photos, in name order."""
    if len(images) < 2:
        return []
    groups = [image.group for image in images]
    groups = groups if len(set(groups)) > 1 else [image.name for image in images]
    if held_out is None:
        first = max(sorted(set(groups))[1], sorted(groups)[-max(1, round(share * len(groups)))])
        return [image for group, image in zip(groups, images, strict=True) if group >= first]
    known = set(held_out)
    own = [image for image, mark in zip(images, fingerprints(images), strict=True) if mark in known]
    if min(len(known), share * len(images)) / 2 < len(own) < len(images):
        return own
    order = sorted(range(len(images)), key=lambda index: (_words(groups[index]), groups[index]))
    shares, is_class = _shares([images[index] for index in order])
    limits = [share * np.where(is_class, *most[::-1]) for most in (STRETCH, SERIES)]
    edges = _cuts([groups[index] for index in order], shares, *limits)
    chosen = np.repeat(_balanced(np.add.reduceat(shares, edges[:-1]), share), np.diff(edges))
    return [images[index] for index in np.compress(chosen, order)]


def _words(name: str) -> list[tuple[str, int]]:
    """Text and numbers in turn, so that frame 10 follows frame 9."""
    return [("", int(word)) if word.isdecimal() else (word, 0) for word in re.findall(r"\d{1,15}|/|[^\d/]+", name)]


def _shares(images: list[LabelledImage]) -> tuple[Floats, Mask]:
    """Each photo's share of all photos, of each camera's and of each common class; and which columns are classes."""
    sizes = [tuple(sorted(image.size)) for image in images]  # cameras are told apart by these
    cameras = [size for size, count in sorted(Counter(sizes).items()) if count >= max(4, COMMON_CAMERA * len(images))]
    counts = Counter(label for image in images for label in image.boxes.labels.tolist())
    classes = [label for label, count in counts.most_common(MOST_CLASSES) if count >= COMMON_OBJECTS]
    rows = [
        [1, *(size == camera for camera in cameras), *(image.boxes.labels[:, None] == classes).sum(0), len(image.boxes)]
        for image, size in zip(images, sizes, strict=True)
    ]
    table = np.array(rows, float)
    return table / table.sum(0).clip(min=1), np.arange(table.shape[1]) > len(cameras)


def _cuts(groups: list[str], shares: Floats, stretch: Floats, series: Floats) -> list[int]:
    """The edges of the stretches. Each cut is where neighbouring names have least in common, and never in a group."""
    ties = np.array([(-1, 0), *(_tie(a, b) for a, b in pairwise(groups)), (-1, 0)], float)
    totals = np.vstack([np.zeros(shares.shape[1]), shares.cumsum(0)])
    edges = [0, len(groups)]
    left = [(0, len(groups))]
    while left:
        start, end = left.pop()
        weakest = ties[start + 1 : end, 0].min(initial=np.inf)
        limit = series if weakest > max(ties[start, 0], ties[end, 0]) else stretch
        if weakest == np.inf or (end - start < len(groups) and (totals[end] - totals[start] <= limit + 1e-9).all()):
            continue
        places = start + 1 + np.flatnonzero(ties[start + 1 : end, 0] == weakest)
        off_middle = np.abs(places - (start + end) / 2) / (end - start)
        cut = int(places[np.lexsort([off_middle, -ties[places, 1] * (off_middle <= 0.25)])[0]])
        edges.append(cut)
        left += [(start, cut), (cut, end)]
    return sorted(edges)


def _tie(first: str, second: str) -> tuple[float, float]:
    """How many words two names share at their start, and how far their next numbers lie apart."""
    pairs = list(zip(_words(first), _words(second), strict=False))
    unlike = ((n, abs(a[1] - b[1])) for n, (a, b) in enumerate(pairs) if a != b)
    return next(unlike, (np.inf if first == second else len(pairs), 0))


def _balanced(stretches: Floats, share: float) -> Mask:
    """Which stretches are val. One is added, removed or exchanged at a time, for as long as that evens the shares."""

    def error(held: Floats) -> Floats:
        one_sided = 0.1 * (held < 1e-9) + (held > 1 - 1e-9)
        errors = (held - share) ** 2 + one_sided
        return np.asarray(np.where(one_sided[..., 0] > 0, np.inf, 3 * errors[..., 0] + errors[..., 1:].mean(-1)))

    stretches = np.vstack([stretches, np.zeros(stretches.shape[1])])[::-1]  # row 0 is no stretch; a tie takes the last
    chosen = np.zeros(len(stretches), bool)
    while True:
        held = stretches[chosen].sum(0)
        leaving = [0, *np.flatnonzero(chosen)]
        errors = np.where(chosen, np.inf, [error(held - stretches[index] + stretches) for index in leaving])
        out, into = np.unravel_index(errors.round(9).argmin(), errors.shape)
        if not errors[out, into] < error(held) - 1e-9:
            return chosen[:0:-1]
        chosen[leaving[out]] = False
        chosen[into] = into > 0
