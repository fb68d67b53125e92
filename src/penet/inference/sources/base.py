"""A source divides into parts that are detected on their own: frames, or windows. A photo is one part."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from pathlib import Path

from penet.core.images import image_size
from penet.core.labelled import LabelledImage
from penet.inference.detector import Found, Photo

Wanted = Callable[[int], bool]


@dataclass(eq=False)
class Source(ABC):
    name: str  # relative to the folder of all sources
    path: Path
    closer: float | None = field(default=None, kw_only=True)  # if all its parts have one scale

    @abstractmethod
    def parts(self, wanted: Wanted) -> Iterator[tuple[int, Photo | None]]:
        """The wanted parts by number. None for one that holds no data."""

    @abstractmethod
    def images(self, found: dict[int, Found]) -> list[LabelledImage]:
        """The results, from each part's boxes. Ids are given later."""

    def count(self) -> int:
        """About how many parts there are."""
        return 1


class Still(Source):
    def parts(self, wanted: Wanted) -> Iterator[tuple[int, Photo | None]]:
        if wanted(0):
            yield 0, self.path

    def images(self, found: dict[int, Found]) -> list[LabelledImage]:
        return [LabelledImage(0, self.name, self.path, image_size(self.path), found[0].boxes, closer=found[0].closer)]
