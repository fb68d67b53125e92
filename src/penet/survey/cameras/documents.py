"""XML and JSON camera files, with errors that name what is missing."""

import json
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any
from xml.etree import ElementTree
from xml.etree.ElementTree import Element

import numpy as np

from penet.core.arrays import Floats
from penet.core.errors import reading

LARGEST = 2 << 30  # bytes of one document, unpacked


@contextmanager
def parsing(path: Path, what: str) -> Iterator[None]:
    with reading(path, what, SyntaxError, zipfile.BadZipFile, TypeError, IndexError, AttributeError):
        try:
            yield
        except KeyError as error:
            raise ValueError(f"it has no {error}") from None


def starts_with_tag(path: Path, *tags: str) -> bool:
    """Whether an XML file opens each of these elements early on."""
    with path.open("rb") as file:
        start = file.read(4096).replace(b"\0", b"")  # UTF-16 too
    return all(f"<{tag}".encode() in start for tag in tags)


def read_json(path: Path) -> Any:
    with reading(path, "a JSON file"):
        return json.loads(path.read_bytes())


def zipped_xml(path: Path, member: str) -> Element:
    with parsing(path, "part of a project"), zipfile.ZipFile(path) as archive:
        if archive.getinfo(member).file_size > LARGEST:
            raise ValueError(f"{member} unpacks to over {LARGEST >> 30} GiB")
        return ElementTree.fromstring(archive.read(member))


def child(element: Element, name: str) -> Element:
    if (found := element.find(name)) is None:
        raise ValueError(f"<{element.tag}> has no <{name}>")
    return found


def number(element: Element, name: str, default: float | None = None) -> float:
    if default is not None and element.find(name) is None:
        return default
    return float(child(element, name).text or "")


def array(element: Element, name: str, *shape: int) -> Floats:
    return np.array((child(element, name).text or "").split(), float).reshape(shape)
