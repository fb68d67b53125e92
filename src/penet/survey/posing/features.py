"""The features of a photo, and their matches in another."""

import signal
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import cv2
import numpy as np
import pycolmap

from penet.core.arrays import Floats, Ints, Mask, Pixels, Size
from penet.core.images import limited, read_image, resize, size_of

SIDE = 1000  # pixels on the long side at which photos are matched
FEATURES = 2000
RATIO = 0.8  # of the distances to the best and the second best match
FURTHEST = 0.7  # between the unit descriptors of a match

pycolmap.logging.minloglevel = int(pycolmap.logging.FATAL)
pycolmap.logging.logtostderr = True  # or it leaves files in the temporary folder
with suppress(ValueError):  # only the main thread may take back the signal, which pycolmap answers with a stack trace
    signal.signal(signal.SIGTERM, signal.getsignal(signal.SIGTERM))


@dataclass(frozen=True, eq=False)
class Features:
    places: Floats  # (N, 2) shares of the width and the height of the pixels that `read_image` gives
    descriptors: Pixels  # (N, 128)


def find_features(path: Path, size: Size) -> Features:
    """SIFT's, in a photo of about that size."""
    pixels = read_image(path, limited(size, SIDE))
    grey = np.asarray(cv2.cvtColor(resize(pixels, limited(size_of(pixels), SIDE)), cv2.COLOR_RGB2GRAY), np.uint8)
    options = pycolmap.FeatureExtractionOptions(num_threads=1, use_gpu=False)
    options.sift.max_num_features = FEATURES
    options.sift.first_octave = 0  # doubling the photo first takes four times as long
    keypoints, descriptors = pycolmap.FeatureExtractor.create(options).extract_from_uint8_array(grey)
    places = np.reshape([(point.x, point.y) for point in keypoints], (-1, 2)) / size_of(grey)
    return Features(places, np.array(descriptors.data, np.uint8).reshape(-1, 128))


def match(one: Features, other: Features, allowed: Mask | None = None) -> Ints:
    """(N, 2) indices of features that are clearly each other's best, among the pairs that are `allowed`.

    For a few thousand features, one matrix product is many times quicker than COLMAP's index.
    """
    if min(len(one.places), len(other.places)) < 2:
        return np.zeros((0, 2), int)
    likeness = _unit(one.descriptors) @ _unit(other.descriptors).T
    if allowed is not None:
        likeness *= allowed
    rows = np.arange(len(likeness))
    columns = likeness.argmax(1)
    best = likeness[rows, columns]
    is_mutual = best >= likeness.max(0)[columns]
    likeness[rows, columns] = 0
    is_clear = 1 - best < np.minimum(RATIO**2 * (1 - likeness.max(1)), FURTHEST**2 / 2)
    return np.column_stack([rows, columns])[is_mutual & is_clear]


def _unit(descriptors: Pixels) -> Floats:
    values = descriptors.astype(np.float32)
    return np.asarray(values / np.linalg.norm(values, axis=1, keepdims=True).clip(1))
