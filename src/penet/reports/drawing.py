"""Boxes drawn into pixels, for pictures and video."""

import colorsys
import shutil
import subprocess
from collections.abc import Sequence
from functools import cache, lru_cache

import numpy as np
from PIL import Image, ImageDraw, ImageFont

from penet.core.arrays import Pixels
from penet.core.boxes import Boxes, sides

CROWD = 30  # with more boxes, only the large ones are captioned, and a legend names the colours


@cache
def _font_file(name: str) -> str | None:
    """One of the system's that has all these letters. Pillow's own has only those of English."""
    if name.isascii() or not shutil.which("fc-match"):
        return None
    pattern = ":charset=" + " ".join(f"{ord(letter):x}" for letter in {*name, *"0123456789."})

    def ask(tool: str) -> list[str]:
        return subprocess.run([tool, "-f", "%{file}\n", pattern], capture_output=True, text=True).stdout.splitlines()

    able = sorted(ask("fc-list"))
    return next((file for file in (*ask("fc-match"), *able) if file in able), None)


@lru_cache
def _font(name: str, size: int) -> ImageFont.FreeTypeFont | ImageFont.ImageFont:
    return ImageFont.truetype(file, size) if (file := _font_file(name)) else ImageFont.load_default(size)


def colour_of(label: int) -> tuple[int, ...]:
    return tuple(round(255 * value) for value in colorsys.hsv_to_rgb((0.33 + label * 0.382) % 1, 0.62, 1))


def annotated(pixels: Pixels, boxes: Boxes, names: Sequence[str]) -> Image.Image:
    """A name that no font here can show gives way to the class's place in the list."""
    names = [name if name.isascii() or _font_file(name) else f"class {n}" for n, name in enumerate(names, 1)]
    picture = Image.fromarray(pixels)
    pen, height = ImageDraw.Draw(picture), max(12, max(picture.size) // 90)

    def caption(x: float, y: float, text: str, label: int) -> None:
        pen.text(
            (x, max(y, height + 2)),
            text,
            colour_of(label),
            _font(names[label], height),
            "ld",
            stroke_width=1,
            stroke_fill=0,
        )

    for xyxy, label, score in zip(boxes.xyxy[::-1], boxes.labels[::-1], boxes.confidence[::-1], strict=True):
        pen.rectangle(xyxy.tolist(), outline=colour_of(label), width=1 + height // 12)
        if len(boxes) <= CROWD or sides(xyxy)[0] > 5 * height:
            caption(xyxy[0], xyxy[1], names[label] + ("" if boxes.scores is None else f" {score:.2f}"), label)
    if len(boxes) > CROWD:
        for line, (label, count) in enumerate(zip(*np.unique(boxes.labels, return_counts=True), strict=True), 1):
            caption(height / 2, 1.3 * height * line, f"{count} {names[label]}", label)
    return picture
