"""PLY, binary or text. Only the vertices are read, a block at a time. The format states no CRS."""

import itertools
import mmap
from collections.abc import Iterator
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np

from penet.core.errors import UserError, reading
from penet.geo.frames import Frame
from penet.survey.clouds import parts
from penet.survey.clouds.parts import Block, Header, Wanted

_ORDERS = {"binary_little_endian": "<", "binary_big_endian": ">", "ascii": "="}
_TYPES = {"char": "i1", "uchar": "u1", "short": "i2", "ushort": "u2", "int": "i4", "uint": "u4", "float": "f4"}
_CLASS_FIELDS = ("classification", "class", "scalar_classification")
COARSEST = 0.02  # between two coordinates that the file can hold
_List = tuple[int, np.dtype[Any], int]  # the bytes before a list in a vertex, its length's type, and an item's bytes


def describe(path: Path) -> Header:
    return Header(Frame())


def read(path: Path, wanted: Wanted, shaded: bool = False) -> Iterator[Block]:
    with reading(path, "a PLY cloud", KeyError, IndexError, TypeError), path.open("rb") as file:
        count, layout, is_text, lists = _header(file)
        classes = next((name for name in _CLASS_FIELDS if name in (layout.names or ())), None)
        green = next((name for name in layout.names or () if shaded and name.endswith("green")), None)
        for number, start in enumerate(range(0, count, parts.BLOCK)):
            size = min(parts.BLOCK, count - start)
            if not is_text and not lists and not wanted(number):
                file.seek(size * layout.itemsize, 1)
                continue
            if is_text:
                rows = np.loadtxt(
                    itertools.islice(filter(bytes.strip, file), size), layout, usecols=range(len(layout.descr)), ndmin=1
                )
            elif lists:
                rows = _uneven(file, layout, lists, size)
            else:
                rows = np.fromfile(file, layout, size)
            if len(rows) < size:
                raise ValueError(f"it holds {start + len(rows)} points where its header says {count}")
            _check_detail(path, rows)
            if wanted(number):
                others = (rows[name] if name else None for name in (classes, green))
                yield Block.of(number, [rows[axis] for axis in "xyz"], *others)


def _check_detail(path: Path, rows: Any) -> None:
    steps = (np.spacing(np.nanmedian(np.abs(rows[axis][::100]))) for axis in "xy" if rows.dtype[axis].kind == "f")
    if (step := max(steps, default=0)) > COARSEST:
        raise UserError(
            f"{path} holds its coordinates as 32-bit floats, which this far from the origin are {step:g} apart. "
            "Export the cloud as LAS, or as PLY with doubles."
        )


def _uneven(file: BinaryIO, layout: np.dtype[Any], lists: list[_List], count: int) -> Any:
    """Vertices that go on with lists, such as the photos that OpenMVS saw each point in."""
    steps = [(skip, kind.itemsize, "big" if kind.byteorder == ">" else "little", item) for skip, kind, item in lists]
    rows = bytearray()
    with mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as content:
        at = file.tell()
        for _ in range(min(count, len(content) - at)):
            rows += content[at : at + layout.itemsize]
            for skip, width, order, item in steps:
                at += skip
                at += width and width + item * int.from_bytes(content[at : at + width], order)  # type: ignore[arg-type]
    file.seek(at)
    return np.frombuffer(rows, layout, len(rows) // layout.itemsize)


def _header(file: BinaryIO) -> tuple[int, np.dtype[Any], bool, list[_List]]:
    """The number of vertices, the layout of one up to its first list, whether they are text, and their lists."""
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
    is_text, fields = encoding == "ascii", list(itertools.takewhile(lambda words: words[0] == "property", rest))

    def type_of(name: str) -> np.dtype[Any]:
        return np.dtype(_TYPES.get(name, name)).newbyteorder(_ORDERS[encoding])  # type: ignore[arg-type]

    lists: list[_List] = []
    skip = 0
    for _, kind, *words in fields:
        if kind == "list":
            lists.append((skip, type_of(words[0]), type_of(words[1]).itemsize))
        skip = 0 if kind == "list" else skip + type_of(kind).itemsize
    plain = itertools.takewhile(lambda words: words[1] != "list", fields)
    # Text keeps all its digits, whatever type the header names.
    layout = np.dtype([(name, "f8" if is_text else type_of(kind)) for _, kind, name in plain])
    return int(count), layout, is_text, lists and [*lists, (skip, np.dtype("V0"), 0)]
