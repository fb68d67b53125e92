"""A photo's EXIF and XMP values by name, whichever maker wrote them."""

import math
import re
import struct
import warnings
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from PIL import ExifTags, Image

from penet.core.arrays import Size
from penet.core.errors import reading
from penet.core.images import turns_of


@dataclass(frozen=True)
class Metadata:
    size: Size  # of the stored pixels
    exif: dict[str, Any]
    xmp: str

    def text(self, name: str) -> str:
        """An EXIF tag, or with a prefix an XMP property: `GPSLatitudeRef`, `drone-dji:RtkFlag`.

        `a:b/c` is a field of a structure. XMP is searched, not parsed, as cameras write XML that is not well formed.
        """
        if ":" not in name:
            value = self.exif.get(name, "")
            return (value.decode("latin-1") if isinstance(value, bytes) else str(value)).strip("\0 ")
        outer, _, field = name.partition("/")
        start = self.xmp.find(f"<{outer}") if field else 0
        name = f"{outer.partition(':')[0]}:{field}" if field else name
        pattern = re.compile(rf"""[\s<]{name}(?:\s*=\s*["']([^"']*)|>([^<]*))""")
        found = pattern.search(self.xmp, start) if start >= 0 else None
        return (found[1] or found[2] or "").strip() if found else ""

    def numbers(self, name: str) -> list[float]:
        """Those of a list. None at all if one is no finite number."""
        value = self.exif.get(name)
        try:
            if isinstance(value, tuple):
                values = [float(part) for part in value]
            else:
                values = [_number(part) for part in self.text(name).rpartition(";")[2].split(",")]
        except ValueError, TypeError, ZeroDivisionError:
            return []
        return values if all(map(math.isfinite, values)) else []

    def number(self, *names: str) -> float | None:
        """The first of these that has a value."""
        return next((values[0] for name in names if (values := self.numbers(name))), None)

    def positive(self, *names: str) -> float | None:
        """The same, for tags in which 0 stands for unknown."""
        return next((value for name in names if (value := self.number(name)) and value > 0), None)


def _number(text: str) -> float:
    numerator, _, denominator = text.partition("/")
    return float(numerator) / float(denominator or 1)


def read_metadata(path: Path) -> Metadata:
    (width, height), turns = turns_of(path)
    with (
        reading(path, "a photo", struct.error, SyntaxError, Image.DecompressionBombError),
        warnings.catch_warnings(action="ignore"),  # about makers' own tags
        Image.open(path) as image,
    ):
        exif = image.getexif()
        values = {
            ExifTags.TAGS.get(tag, ""): value for tag, value in {**exif, **exif.get_ifd(ExifTags.IFD.Exif)}.items()
        }
        values |= {ExifTags.GPSTAGS.get(tag, ""): value for tag, value in exif.get_ifd(ExifTags.IFD.GPSInfo).items()}
        xmp = image.info.get("xmp", b"")
    size = (width, height) if turns[0][0, 0] else (height, width)
    return Metadata(size, values, xmp.decode("latin-1") if isinstance(xmp, bytes) else str(xmp))
