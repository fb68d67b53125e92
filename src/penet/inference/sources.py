"""What `source=` may name. Each source divides into parts that are detected on their own: frames, or windows."""

import os
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import cv2
import numpy as np

from penet.core.arrays import Pixels, Size
from penet.core.boxes import Boxes
from penet.core.errors import UserError
from penet.core.files import matching_files, visible_files
from penet.core.images import SUFFIXES, image_size
from penet.core.labelled import LabelledImage
from penet.core.output import OutputFolder
from penet.inference.detector import Detector, Photo

VIDEO_SUFFIXES = (".mp4", ".mov", ".avi", ".mkv", ".m4v", ".webm", ".mpg", ".ts")
_WORLD_FILES = (".jgw", ".pgw", ".wld", ".jpgw", ".pngw", ".bpw")
Wanted = Callable[[int], bool]


@dataclass(eq=False)
class Source(ABC):
    name: str  # relative to the folder of all sources
    path: Path

    @abstractmethod
    def parts(self, wanted: Wanted) -> Iterator[tuple[int, Photo | None]]:
        """The wanted parts by number. None for one that holds no data."""

    @abstractmethod
    def images(self, found: dict[int, Boxes]) -> list[LabelledImage]:
        """The results, from each part's boxes. Ids are given later."""

    def count(self) -> int:
        """About how many parts there are."""
        return 1


class Still(Source):
    def parts(self, wanted: Wanted) -> Iterator[tuple[int, Photo | None]]:
        if wanted(0):
            yield 0, self.path

    def images(self, found: dict[int, Boxes]) -> list[LabelledImage]:
        return [LabelledImage(0, self.name, self.path, image_size(self.path), found[0])]


@dataclass(eq=False)
class Video(Source):
    every: int

    def _open(self) -> cv2.VideoCapture:
        os.environ.setdefault("OPENCV_FFMPEG_LOGLEVEL", "-8")
        cv2.utils.logging.setLogLevel(cv2.utils.logging.LOG_LEVEL_SILENT)
        capture = cv2.VideoCapture(f"file:{self.path.absolute()}", cv2.CAP_FFMPEG)
        if not capture.isOpened():
            raise UserError(f"{self.path} cannot be read as a video. Repair or replace the file.")
        return capture

    @cached_property
    def facts(self) -> tuple[Size, int, float]:
        """The size of a frame as players show it, how many the file claims, and how many a second."""
        capture = self._open()
        if (first := capture.read()[1]) is None:
            raise UserError(f"{self.path} holds no frame that can be decoded. Repair or replace the file.")
        return first.shape[1::-1], int(capture.get(cv2.CAP_PROP_FRAME_COUNT)), capture.get(cv2.CAP_PROP_FPS) or 25

    def count(self) -> int:
        return max(1, -(-self.facts[1] // self.every))

    def parts(self, wanted: Wanted) -> Iterator[tuple[int, Pixels]]:
        capture, number = self._open(), 0
        while capture.grab():
            if number % self.every == 0 and wanted(number // self.every):
                yield number // self.every, np.asarray(cv2.cvtColor(capture.retrieve()[1], cv2.COLOR_BGR2RGB))
            number += 1
        # Other containers only estimate their length.
        if self.path.suffix.lower() in (".mp4", ".mov", ".m4v", ".avi") and number < 0.9 * self.facts[1] - 2:
            raise UserError(f"{self.path} ends after {number} of its {self.facts[1]} frames. Repair or replace it.")

    def images(self, found: dict[int, Boxes]) -> list[LabelledImage]:
        return [
            LabelledImage(
                0, f"{self.name}/{part * self.every:06d}.jpg", self.path, self.facts[0], boxes, group=self.name
            )
            for part, boxes in sorted(found.items())
        ]


def list_files(source: Path, out: OutputFolder) -> tuple[Path, dict[str, Path]]:
    """The folder that names are relative to, and each file by its name. What this run will replace is no input."""
    if source.is_file():
        return source.parent, {source.name: source}
    folder, suffixes = source, SUFFIXES + VIDEO_SUFFIXES
    if source.is_dir():
        files = visible_files(source, suffixes)
    else:
        folder = next(parent for parent in source.parents if parent.is_dir())
        files = matching_files(folder, source.relative_to(folder), suffixes)
    home, real = out.path.resolve(), folder.resolve()
    own = {home / name for name in out.written()}
    files = [path for path in files if real / path.relative_to(folder) not in own]
    if not files:
        cause = "holds no photos or videos" if source.is_dir() else "does not exist, and matches no photos or videos"
        raise UserError(f"source={source} {cause}. Check the path.")
    return folder, {path.relative_to(folder).as_posix(): path for path in files}


def open_source(name: str, path: Path, detector: Detector, every: int) -> Source:
    suffix = path.suffix.lower()
    if suffix in VIDEO_SUFFIXES:
        return Video(name, path, every)
    if suffix in (".tif", ".tiff") or any(path.with_suffix(world).exists() for world in _WORLD_FILES):
        from penet.inference.mosaic import open_mosaic

        return open_mosaic(name, path, detector) or Still(name, path)
    return Still(name, path)
