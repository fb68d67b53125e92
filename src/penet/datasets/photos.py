"""Finding a photo that is not where its labels say, by one rule for every format."""

import re
from collections import defaultdict
from functools import cached_property
from itertools import takewhile
from pathlib import Path, PurePosixPath

from penet.core.errors import UserError, some
from penet.core.files import visible_files
from penet.core.images import SUFFIXES
from penet.datasets.splits import split_named


class PhotoFinder:
    """Exporters write paths from their own servers, and sort photos into folders that they do not name."""

    def __init__(self, home: Path) -> None:
        self.home = home

    @cached_property
    def by_stem(self) -> dict[str, list[Path]]:
        photos = defaultdict(list)
        for path in visible_files(self.home, SUFFIXES):
            photos[path.stem.casefold()].append(path)
        return dict(photos)

    def find(self, name: str, labels: Path) -> Path | None:
        """The photo in `home` that the file `labels` calls `name`: the most alike in its path, of no other split."""
        wanted = PurePosixPath(name.replace("\\", "/").casefold())
        own = self._inside(labels)
        splits = {None, split_named(str(wanted.parent)) or split_named(own)}
        likely = self.by_stem.get(wanted.stem, [])
        likely = [photo for photo in likely if splits == {None} or split_named(self._inside(photo.parent)) in splits]

        def likeness(photo: Path) -> tuple[int, int, int, bool, bool]:
            folders = zip(photo.parent.parts[::-1], wanted.parent.parts[::-1], strict=False)
            return (
                len(list(takewhile(lambda pair: pair[0].casefold() == pair[1], folders))),
                len(set(labels.parents) & set(photo.parents)),
                len(_words(own) & _words(self._inside(photo.parent))),  # instances_default.json and images/default
                "segmentation" not in photo.parent.name.lower(),  # VOC keeps masks under their photos' names
                photo.name.casefold() == wanted.name,
            )

        best = max(map(likeness, likely), default=None)
        likely = [photo for photo in likely if likeness(photo) == best]
        if len(likely) > 1:
            raise UserError(f"{labels}: {name} fits several photos: {some(list(map(str, likely)))}. Keep one of them.")
        return likely[0] if likely else None

    def _inside(self, path: Path) -> str:
        return (path.relative_to(self.home) if path.is_relative_to(self.home) else Path(path.name)).as_posix()


def _words(path: str) -> set[str]:
    return set(re.findall(r"[^\W_]+", path.casefold()))
