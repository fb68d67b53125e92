"""A video, frame by frame."""

import os
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import cv2
import numpy as np

from penet.core.arrays import Pixels, Size
from penet.core.errors import UserError
from penet.core.labelled import LabelledImage
from penet.core.launch import passing_on
from penet.inference.detector import Found
from penet.inference.sources.base import Source, Wanted

_USUAL = (".mp4", ".mov", ".avi", ".mkv", ".m4v", ".webm", ".mts")  # one of these that does not open is damaged
# Containers that hold their own frames. FFmpeg would also play a text file, or follow a playlist to other files.
_CONTAINERS = "mov,avi,matroska,mpegts,mpeg,mpegvideo,asf,flv,mxf,ogg,dv,h264,hevc,m4v,ivf,nut,yuv4mpegpipe"


def _capture(path: Path) -> cv2.VideoCapture:
    os.environ.setdefault("OPENCV_FFMPEG_LOGLEVEL", "-8")
    cv2.utils.logging.setLogLevel(cv2.utils.logging.LOG_LEVEL_SILENT)
    return cv2.VideoCapture(f"file:{path.absolute()}", cv2.CAP_FFMPEG)


def is_video(path: Path) -> bool:
    """Whatever its name, if the decoder finds two frames in it."""
    if path.suffix.lower() in _USUAL:
        return True
    if not path.is_file() or not str(path).isprintable():
        return False
    with passing_on({"OPENCV_FFMPEG_CAPTURE_OPTIONS": f"format_whitelist;{_CONTAINERS}"}):
        capture = _capture(path)
    return capture.grab() and capture.grab()


@dataclass(eq=False)
class Video(Source):
    every: int

    def _open(self) -> cv2.VideoCapture:
        capture = _capture(self.path)
        if not capture.isOpened():
            raise UserError(f"{self.path} cannot be read as a video. Repair or replace the file.")
        return capture

    @cached_property
    def facts(self) -> tuple[Size, int, float]:
        """The size of a frame as players show it, how many the file claims, and how many a second."""
        capture = self._open()
        if (first := capture.read()[1]) is None:
            raise UserError(f"{self.path} holds no frame that can be decoded. Repair or replace the file.")
        frames, rate = capture.get(cv2.CAP_PROP_FRAME_COUNT), capture.get(cv2.CAP_PROP_FPS) or 25
        # A trimmed file counts the frames that it hides too. Its length leaves them out, and the bit rate gives that.
        seconds = self.path.stat().st_size / 125 / (max(capture.get(cv2.CAP_PROP_BITRATE), 0) + 1)
        return first.shape[1::-1], int(min(frames, seconds * rate + 1)), rate

    def count(self) -> int:
        return max(1, -(-self.facts[1] // self.every))

    def parts(self, wanted: Wanted) -> Iterator[tuple[int, Pixels]]:
        capture = self._open()
        number = 0
        while capture.grab():
            if number % self.every == 0 and wanted(number // self.every):
                yield number // self.every, np.asarray(cv2.cvtColor(capture.retrieve()[1], cv2.COLOR_BGR2RGB))
            number += 1
        # Other containers only estimate their length.
        if self.path.suffix.lower() in (".mp4", ".mov", ".m4v", ".avi") and number < 0.9 * self.facts[1] - 2:
            raise UserError(f"{self.path} ends after {number} of its {self.facts[1]} frames. Repair or replace it.")

    def images(self, found: dict[int, Found]) -> list[LabelledImage]:
        return [
            LabelledImage(
                0,
                f"{self.name}/{part * self.every:06d}.jpg",
                self.path,
                self.facts[0],
                boxes,
                group=self.name,
                closer=closer,
            )
            for part, (boxes, closer) in sorted(found.items())
        ]
