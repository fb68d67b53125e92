"""PLY, binary or text. Only the vertices are read, a block at a time. The format states no CRS."""

import itertools
from collections.abc import Iterator
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np

from penet.core.errors import reading
from penet.geo.frames import Frame
from penet.survey.clouds import parts
from penet.survey.clouds.parts import Block, Header, Wanted

_ORDERS = {"binary_little_endian": "<", "binary_big_endian": ">", "ascii": "="}
_TYPES = {"char": "i1", "uchar": "u1", "short": "i2", "ushort": "u2", "int": "i4", "uint": "u4", "float": "f4"}
_CLASS_FIELDS = ("classification", "class", "scalar_classification")


def describe(path: Path) -> Header:
    return Header(Frame())


def read(path: Path, wanted: Wanted) -> Iterator[Block]:
    with reading(path, "a PLY cloud", KeyError, IndexError, TypeError), path.open("rb") as file:
        count, layout, is_text = _header(file)
        classes = next((name for name in _CLASS_FIELDS if name in (layout.names or ())), None)
        for number, start in enumerate(range(0, count, parts.BLOCK)):
            size = min(parts.BLOCK, count - start)
            if not is_text and not wanted(number):
                file.seek(size * layout.itemsize, 1)
                continue
            if is_text:
                rows = np.loadtxt(itertools.islice(filter(bytes.strip, file), size), layout, ndmin=1)
            else:
                rows = np.fromfile(file, layout, size)
            if len(rows) < size:
                raise ValueError(f"it holds {start + len(rows)} points where its header says {count}")
            if wanted(number):
                yield Block.of(number, [rows[axis] for axis in "xyz"], rows[classes] if classes else None)


def _header(file: BinaryIO) -> tuple[int, np.dtype[Any], bool]:
    """The number of vertices, the layout of one, and whether they are text."""
    if file.readline(8).strip().lower() != b"ply":
        raise ValueError("it does not start with 'ply'")
    lines: list[list[str]] = []
    while (line := file.readline(4096)).strip() != b"end_header":
        if not line or len(lines) > 1000:
            raise ValueError("its header has no end")
        lines.append(line.decode("latin-1").lower().split())
    lines = [words for words in lines if words[:1] in (["format"], ["element"], ["property"])]
    (_, encoding, _), (_, element, count), *rest = lines
    if element != "vertex":
        raise ValueError(f"its first element is {element}, not vertex")
    is_text, fields = encoding == "ascii", itertools.takewhile(lambda words: words[0] == "property", rest)
    # Text keeps all its digits, whatever type the header names.
    layout = np.dtype([(name, "f8" if is_text else _TYPES.get(kind, kind)) for _, kind, name in fields])
    return int(count), layout.newbyteorder(_ORDERS[encoding]), is_text  # type: ignore[arg-type]
